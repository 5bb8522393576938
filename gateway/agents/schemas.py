"""Checking data against a card's or a tool's JSON Schema."""

from functools import lru_cache
from typing import Any

import msgspec

from isthmus.gateway.json import Json

UNUSABLE = "the schema is not valid, or refers to one that is not inside it"


def violation(schema: Json, value: Json) -> str | None:
    """What is wrong with `value`, if anything. A schema that cannot be applied refuses everything, as `UNUSABLE`."""
    from jsonschema.exceptions import best_match

    try:
        error = best_match(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except Exception:
        return UNUSABLE
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return f"{where + ': ' if where else ''}{error.message}"[:300]


def fits_within(root: Json, part: Json, value: Json) -> bool:
    """Whether `value` fits `part`, whose references point into `root`."""
    try:
        return bool(_validator(msgspec.json.encode(root)).evolve(schema=part).is_valid(value))
    except Exception:
        return False


@lru_cache(maxsize=512)
def _validator(schema: bytes) -> Any:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    decoded = msgspec.json.decode(schema)
    dialect = validator_for(decoded, Draft202012Validator)
    dialect.check_schema(decoded)
    # An empty registry keeps a `$ref` from being fetched.
    return dialect(decoded, registry=Registry())
