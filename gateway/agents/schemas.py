"""Checking data against a card's or a tool's JSON Schema."""

from functools import lru_cache
from typing import Any

import msgspec

from isthmus.gateway.json import Json


def violation(schema: Json, value: Json) -> str | None:
    """What is wrong with `value`, if anything. A schema that cannot be applied refuses everything."""
    from jsonschema.exceptions import best_match

    try:
        error = best_match(_validator(msgspec.json.encode(schema)).iter_errors(value))
    except Exception:
        return "the schema is not valid, or refers to one that is not inside it"
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return f"{where + ': ' if where else ''}{error.message}"[:300]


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
