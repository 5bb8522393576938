"""Reading arguments as their sender meant them: models write "3" for 3, and null for what they leave out.

A value changes only where the schema does not admit it as it is, and has one plain reading that it does admit.
"""

import re
from contextlib import suppress

from isthmus.gateway.agents.dialects import Schema, is_of_type, referred_to, types_of
from isthmus.gateway.agents.schemas import fits_within
from isthmus.gateway.agents.time_limit import timer, within_limit
from isthmus.gateway.agents.tool_schemas import fit_property
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json, loads

_TYPED_DEPTH = 32
_MOST_TRIALS = 5_000
"""Branches that are tried for one call. The values after that stay as they are."""
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_EXACT = 2**53
_LOOSE_NUMBER = re.compile(r"\+?(-?)0*?(0|[1-9][0-9]*|)(\.[0-9]+)?\.?")
"""With a plus, leading zeros, or nothing on one side of the point: all of which JSON forbids."""


def coerced(schema: Schema, arguments: dict[str, Json]) -> dict[str, Json]:
    """`schema` comes from `for_checking`. Properties get back the names that `fit_property` changed.

    Call it through `limited`, or it may hold the event loop until it raises `OutOfTime`.
    """
    try:
        meant: dict[str, Json] = within_limit(arguments, _Coercion(schema).read, schema, arguments)
    except RecursionError:  # A reference that leads back to itself.
        return arguments
    return meant


class _Coercion:
    """One walk of a value beside its schema."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._trials = 0

    def read(self, schema: Json, value: Json) -> Json:
        if not isinstance(schema, dict) or not schema:
            return value
        timer.get().check()
        value = _typed(schema, value)
        if "$ref" in schema:
            value = self.read(referred_to(self._root, schema["$ref"]), value)
        for part in schema.get("allOf", ()):
            value = self.read(part, value)
        if isinstance(value, dict):
            value = self._object(schema, value)
        elif isinstance(value, list) and (schema.get("items") or "prefixItems" in schema):
            first, rest = schema.get("prefixItems", ()), schema.get("items")
            value = [self.read(first[at] if at < len(first) else rest, each) for at, each in enumerate(value)]
        return self._by_branch(schema["anyOf"], value) if "anyOf" in schema else value

    def _object(self, schema: Schema, given: dict[str, Json]) -> dict[str, Json]:
        properties, required = schema.get("properties", {}), schema.get("required", ())
        renamed = {}
        if given.keys() - properties.keys():
            renamed = {fit_property(name): name for name in (*properties, *required) if name not in given}
        meant = {}
        for sent_as, sent in given.items():
            name = renamed.get(sent_as, sent_as)
            field = properties.get(name, schema.get("additionalProperties"))
            value = self.read(field, sent)
            # A model that is shown several branches side by side fills those of the others with null.
            optional = (name in properties or field is False) and name not in required
            if not (optional and value in (None, "", "null") and not self._fits(field, value)):
                meant[name] = value
        return meant

    def _by_branch(self, branches: list[Schema], value: Json) -> Json:
        self._trials += len(branches)
        if self._trials > _MOST_TRIALS:
            return value
        fitting = [branch for branch in branches if self._fits(branch, value)]
        if fitting:
            readings = [self.read(branch, value) for branch in fitting]
            # A branch that knows none of the properties fits too, and would leave them under a model's names.
            return next((each for each in readings if _names(each) != _names(value)), readings[0])
        for branch in branches:
            if self._fits(branch, reading := self.read(branch, value)):
                return reading
        return value

    def _fits(self, schema: Json, value: Json) -> bool:
        return fits_within(self._root, schema, value)


def _names(value: Json) -> set[str]:
    return set(value) if isinstance(value, dict) else set()


def _typed(schema: Schema, value: Json) -> Json:
    types = types_of(schema)
    choices = schema.get("enum", [schema["const"]] if "const" in schema else None)
    if not types and choices is None and schema.keys() & {"properties", "items"}:
        types = ["object", "array"]

    def admitted(candidate: Json) -> bool:
        return (not types or is_of_type(candidate, types)) and (choices is None or candidate in choices)

    if admitted(value):
        return value
    reading = _spelled(value) if isinstance(value, str) else value
    # The A2A SDKs send 2 as 2.0, which a server in a strictly typed language refuses for an integer.
    whole = isinstance(reading, float) and reading.is_integer() and (reading is value or abs(reading) < _EXACT)
    if whole and not admitted(reading):
        reading = int(reading)
    # Models write an id or a postcode without quotes. A fraction's digits are no longer known for sure.
    if type(value) is int and not admitted(value):
        reading = str(value)
        if value in (0, 1) and not admitted(reading):
            reading = bool(value)
    return reading if admitted(reading) else value


def _spelled(text: str) -> Json:
    """The value that the text spells, or else the text."""
    if (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    if len(word) <= 32 and (number := _LOOSE_NUMBER.fullmatch(word)) and (number[2] or number[3]):
        text = f"{number[1]}{number[2] or 0}{number[3] or ''}"
    with suppress(Invalid):
        return loads(text.encode(errors="replace"), _TYPED_DEPTH)
    return text
