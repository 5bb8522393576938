"""Checking data against a card's or a tool's JSON Schema."""

from itertools import islice
from typing import Any

import msgspec

from isthmus.gateway.agents.time_limit import OutOfTime, limited, timer, within_limit
from isthmus.gateway.cache import Cache
from isthmus.gateway.errors import TooLarge
from isthmus.gateway.json import Json

UNUSABLE = "the schema is not valid, or refers to one that is not inside it"
_MOST_ERRORS = 100

_validators: Cache[bytes, Any] = Cache(512)


async def find_violation(schema: Json, value: Json) -> str | None:
    """As `violation`, for the event loop. A check that passes its time limit refuses the value."""
    try:
        return await limited(value, violation, schema, value)
    except TooLarge as late:
        return str(late.__cause__)


def violation(schema: Json, value: Json) -> str | None:
    """What is wrong with `value`, if anything. A schema that cannot be applied refuses everything, as `UNUSABLE`.

    Call it through `limited`, or it may hold the event loop until it raises `OutOfTime`.
    """
    try:
        return within_limit(value, _violation, schema, value)
    except OutOfTime:
        raise
    except Exception:
        return UNUSABLE


def _violation(schema: Json, value: Json) -> str | None:
    validator = _validator(schema)
    from jsonschema.exceptions import best_match

    error = best_match(islice(validator.iter_errors(value), _MOST_ERRORS))
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return f"{where + ': ' if where else ''}{error.message}"[:300]


def fits_within(root: Json, part: Json, value: Json) -> bool:
    """Whether `value` fits `part`, whose references point into `root`. A timer must be running."""
    try:
        return bool(_validator(root).evolve(schema=part).is_valid(value))
    except OutOfTime:
        raise
    except Exception:
        return False


def _validator(schema: Json) -> Any:
    encoded = msgspec.json.encode(schema)
    if (known := _validators.get(encoded)) is not None:
        return known
    if timer.get().on_the_loop:
        raise OutOfTime  # Importing the library is slow, and so is checking the schema itself.
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    from isthmus.gateway.agents.keywords import bounded

    decoded = msgspec.json.decode(encoded)
    dialect = validator_for(decoded, Draft202012Validator)
    bounded(dialect)(dialect.META_SCHEMA, format_checker=dialect.FORMAT_CHECKER).validate(decoded)
    # An empty registry keeps a `$ref` from being fetched.
    return _validators.keep(encoded, bounded(dialect)(decoded, registry=Registry()))
