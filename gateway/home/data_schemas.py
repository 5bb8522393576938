"""Checks the JSON Schemas in cards, so that using one later can neither fail nor fetch anything."""

from collections.abc import Iterator
from typing import Any

from isthmus.gateway.agents.dialects import pointed_to
from isthmus.gateway.config.problems import Key, quoted
from isthmus.gateway.home.cycles import cycles

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


def schema_faults(schema: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    """Each fault with its place in the schema. The text completes a sentence that starts with the schema's key."""
    # Imported here because it is slow to import, and most homes have no schema.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        dialect = validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator)
        dialect.check_schema(schema)
    except SchemaError as error:
        yield tuple(error.absolute_path), f"is not a valid JSON Schema: {error.message[:200]}."
        return
    except (ValueError, OverflowError, RecursionError):
        yield (), 'is not a valid JSON Schema: check its "$schema" and each "pattern".'
        return
    nodes = list(_objects(schema, (), schema))
    anchors = {str(node[word]): node for _, node, _ in nodes for word in ("$anchor", "$dynamicAnchor") if word in node}
    applies: dict[int, list[int]] = {}
    for key, node, root in nodes:
        inner = [node[word] for word in _SAME_VALUE if word in node]
        applies[id(node)] = [id(each) for item in inner for each in (item if isinstance(item, list) else [item])]
        for word in _REFERENCES:
            if not isinstance(reference := node.get(word), str):
                continue
            if not reference.startswith("#"):
                yield (
                    (*key, word),
                    f'has a "{word}" to another document. Copy that under "$defs", and refer to it there.',
                )
            elif not isinstance(target := anchors.get(reference[1:]) or pointed_to(root, reference), dict | bool):
                yield (*key, word), f"refers to {quoted(reference)}, which is not in it."
            else:
                applies[id(node)].append(id(target))
    if next(cycles(applies), None):
        yield (), 'has a "$ref" that leads back to itself without end.'


def _objects(value: Any, key: Key, root: Any) -> Iterator[tuple[Key, dict[str, Any], Any]]:
    """Every object, with the one that its references start from."""
    if isinstance(value, dict):
        root = value if isinstance(value.get("$id"), str) else root
        yield key, value, root
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _objects(item, (*key, step), root)
