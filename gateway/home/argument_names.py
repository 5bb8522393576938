"""Whether a schema has the argument that a policy tests."""

from __future__ import annotations

import re
from collections.abc import Iterator

from isthmus.gateway.agents.dialects import Schema, normalised, referred_to, types_of
from isthmus.gateway.json import Json


def names_instead(schema: Json, argument: str) -> list[str] | None:
    """None if `schema` has `argument` or may have it. Otherwise the names that it has where that would be."""
    root = normalised(schema)
    steps = [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", argument)]
    level = [root]
    for depth, step in enumerate(steps):
        nodes = [node for each in level for node in _alternatives(each, root, set())]
        known = [name for node in nodes for name in node.get("properties", ())]
        if ".".join(steps[depth:]) in known or any(_takes_any_key(node, nested=depth > 0) for node in nodes):
            return None
        level = [node["properties"][step] for node in nodes if step in node.get("properties", ())]
        if not level:
            return [".".join([*steps[:depth], name]) for name in known]
    return None


def _alternatives(node: Json, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """`node`, and each schema that may describe the same value. A rule looks into every item of a list."""
    if not isinstance(node, dict):
        yield {} if node is True else {"type": "null"}
    elif id(node) not in seen:
        seen.add(id(node))
        inner = [each for word in ("anyOf", "oneOf", "allOf", "prefixItems") for each in node.get(word, ())]
        inner += [node["items"]] if "items" in node else []
        inner += [referred_to(root, node["$ref"])] if "$ref" in node else []
        if not inner or "properties" in node:
            yield node
        for each in inner:
            yield from _alternatives(each, root, seen)


def _takes_any_key(node: Schema, *, nested: bool) -> bool:
    """A tool that lists no argument has none, but an argument that lists no key is free in form."""
    if node.get("patternProperties") or node.get("additionalProperties") not in (None, False):
        return True
    undescribed = not node.get("properties") and node.get("additionalProperties") is not False
    return nested and undescribed and not {"object", "array"}.isdisjoint(types_of(node) or ["object"])
