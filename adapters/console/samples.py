"""A small value that fits a JSON Schema, for lines to copy. Whoever uses one checks that it does fit."""

import math
from typing import Any

from isthmus.gateway.json import Json

Schema = dict[str, Any]

DEEPEST = 12
LONGEST = 200
_FORMATS = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "email": "name@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


class NoSample(Exception):
    """The schema asks for more than a line can hold."""


class Sampler:
    """Takes the author's own example where there is one, and otherwise fills in only what is required."""

    def __init__(self, root: Schema) -> None:
        self._root = root

    def sample(self, schema: Schema | bool, depth: int = 0, variant: int = 0) -> Json:
        """Each `variant` differs from the others where it can, for lists whose items must."""
        if depth > DEEPEST:
            raise NoSample
        whole = self._merged(schema, depth)
        given = [whole["const"]] if "const" in whole else whole.get("examples") or whole.get("enum")
        if given := given or ([whole["default"]] if whole.get("default") is not None else None):
            chosen: Json = given[variant % len(given)]
            return chosen
        match _type(whole):
            case "object":
                properties = whole.get("properties", {})
                names = dict.fromkeys([*whole.get("required", ()), *list(properties)[: whole.get("minProperties", 0)]])
                return {name: self.sample(properties.get(name, {}), depth + 1, variant) for name in names}
            case "array":
                return self._items(whole, depth)
            case "integer" | "number" as kind:
                return _number(whole, kind == "integer", variant)
            case "boolean":
                return not variant
            case "null":
                return None
        return _text(whole, variant)

    def _items(self, schema: Schema, depth: int) -> list[Json]:
        items = schema.get("items", {})
        first, rest = (items, {}) if isinstance(items, list) else (schema.get("prefixItems", []), items)
        count = _bounded(max(schema.get("minItems", 0), len(first)))
        shapes = [*first, *[rest] * (count - len(first))]
        return [self.sample(shape, depth + 1, variant) for variant, shape in enumerate(shapes)]

    def _merged(self, schema: Schema | bool, depth: int) -> Schema:
        """With its reference, each part of an `allOf` and the first of any alternatives folded in."""
        if depth > DEEPEST:
            raise NoSample
        whole = dict(schema) if isinstance(schema, dict) else {}
        parts = [*whole.pop("allOf", ()), *whole.pop("anyOf", ())[:1], *whole.pop("oneOf", ())[:1]]
        if "$ref" in whole:
            parts.append(self._referenced(whole.pop("$ref")))
        for part in (self._merged(each, depth + 1) for each in parts):
            properties = {**part.get("properties", {}), **whole.get("properties", {})}
            required = [*part.get("required", ()), *whole.get("required", ())]
            whole = {**part, **whole, "properties": properties, "required": required}
        return whole

    def _referenced(self, pointer: str) -> Schema:
        found = self._root
        for key in pointer.split("/")[1:]:
            if not isinstance(found, dict):
                raise NoSample
            found = found.get(key.replace("~1", "/").replace("~0", "~"), {})
        return found


def _type(schema: Schema) -> str:
    kind = schema.get("type") or ("object" if schema.get("properties") or schema.get("required") else "string")
    return str(kind[0] if isinstance(kind, list) else kind)


def _bounded(count: int) -> int:
    if count > LONGEST:
        raise NoSample
    return count


def _number(schema: Schema, whole: bool, variant: int) -> float:
    low: float = max(schema.get(key, -math.inf) for key in ("minimum", "exclusiveMinimum"))
    high: float = min(schema.get(key, math.inf) for key in ("maximum", "exclusiveMaximum"))
    step: float = schema.get("multipleOf", 1)
    near = min(max(step, low), high) // step
    for count in (near + variant, near + variant + 1, near - 1):
        value = int(count) * step
        excluded = value in (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
        if low <= value <= high and not excluded:
            return int(value) if whole else value
    return (low + high) / 2


def _text(schema: Schema, variant: int) -> str:
    """It takes no account of a `pattern`, which may therefore need `examples` beside it."""
    least = _bounded(schema.get("minLength", 0))
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    return f"{variant or ''}example".ljust(least, "x")[: schema.get("maxLength")]
