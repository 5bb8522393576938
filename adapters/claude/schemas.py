"""Which output schemas the Messages API can enforce without ruling out a right answer."""

from __future__ import annotations

from isthmus.gateway.json import Json

_DEFINITIONS = "#/$defs/"
_UNSUPPORTED = {"patternProperties", "prefixItems", "allOf", "if", "dependentSchemas", "definitions", "$dynamicRef"}
_MOST_NODES = 5000


def enforceable(root: Json) -> bool:
    """The API closes every object, follows no recursion, and does not keep to the case of an enum's values."""
    pending: list[tuple[Json, tuple[str, ...]]] = [(root, ())]
    for _ in range(_MOST_NODES):
        if not pending:
            return True
        schema, followed = pending.pop()
        if not isinstance(schema, dict) or schema.keys() & _UNSUPPORTED:
            return False
        if reference := schema.get("$ref"):
            target = root.get("$defs", {}).get(reference.removeprefix(_DEFINITIONS))
            if reference in followed or "properties" in schema:
                return False
            pending.append((target, (*followed, reference)))
        elif (children := _children(schema)) is None:
            return False
        else:
            pending += ((child, followed) for child in children)
    return False


def _children(schema: dict[str, Json]) -> list[Json] | None:
    """The schemas inside one, or None if it cannot be enforced itself."""
    if "enum" in schema or "const" in schema:
        values = schema.get("enum", [schema.get("const")])
        words = {value for value in values if isinstance(value, str)}
        distinct = len({word.casefold() for word in words}) == len(words)
        return [] if distinct and not any(isinstance(value, dict | list) for value in values) else None
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return None if schema.keys() & {"properties", "items"} else list(choices)
    types, properties = schema.get("type", ()), schema.get("properties", {})
    if "object" in types:
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties", not properties))
        named = set(schema.get("required", ())) <= properties.keys()
        if others is not False or not named or schema.get("minProperties", 0) > len(properties):
            return None
    items = [schema.get("items")] if "array" in types else []
    return [*properties.values(), *items] if types else None
