"""A tool's schema in the two forms that the gateway needs: to show to a model, and to check a call against."""

import re
from collections.abc import Callable

import msgspec

from isthmus.gateway.agents.dialects import COMBINERS, Schema, object_schema, referred_to, rewritten, types_of
from isthmus.gateway.agents.time_limit import OutOfTime, timer
from isthmus.gateway.cache import Cache
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json
from isthmus.gateway.offload import LARGE

_FIT_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_NOT_AT_THE_ROOT = (*COMBINERS, "$ref", "enum", "const", "not", "if", "then", "else")
_LEFT_TO_THE_SERVER = (
    # Patterns are JavaScript's, and 0.3 is no multiple of 0.1 in floating point.
    *("pattern", "patternProperties", "multipleOf"),
    # These turn a keyword that was left out inside them into a stricter rule.
    *("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems"),
)

_converted: Cache[tuple[object, bytes], Schema] = Cache(16_384)


def for_models(schema: Json) -> Schema:
    """What the model APIs accept. They refuse a whole request for one tool's schema. The result is shared."""
    return _cached(_for_models, msgspec.json.encode(schema))


def for_checking(schema: Json) -> Schema:
    """Only the rules that every server reads alike. The result is shared."""
    return _cached(_for_checking, msgspec.json.encode(schema))


def fit_property(name: str) -> str:
    """The name under which a model is shown a property."""
    if _FIT_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^a-zA-Z0-9_.-]+", "_", name).strip("_")
    return f"{stem[:57]}_{short_hash(name, 6)}"


def with_items(node: Schema) -> Schema:
    """OpenAI refuses an array that has no schema under `items`."""
    if "array" in types_of(node) and not isinstance(node.get("items"), dict):
        if node.get("items") is False:
            node["maxItems"] = len(node.get("prefixItems", ()))
        node["items"] = {}
    return node


def _cached(convert: Callable[[Schema], Schema], encoded: bytes) -> Schema:
    if (known := _converted.get((convert, encoded))) is not None:
        return known
    running = timer.get(None)
    if running and running.on_the_loop and len(encoded) > LARGE:
        raise OutOfTime
    return _converted.keep((convert, encoded), convert(object_schema(msgspec.json.decode(encoded))))


def _for_models(schema: Schema) -> Schema:
    root = {word: value for word, value in schema.items() if word not in _NOT_AT_THE_ROOT}
    properties, required = _flattened(schema, schema, {})
    root["properties"] = properties
    if required:
        root["required"] = required
    fitted: Schema = rewritten(root, _fit)
    return fitted


def _flattened(node: Schema, root: Schema, seen: dict[str, tuple[Schema, list[str]]]) -> tuple[Schema, list[str]]:
    """The properties of all of an object's branches side by side, and the names that are required in any case."""
    properties, required = dict(node.get("properties", {})), list(node.get("required", ()))
    always = [_flattened(branch, root, seen) for branch in node.get("allOf", ())]
    if reference := node.get("$ref"):
        if reference not in seen:
            seen[reference] = {}, []
            seen[reference] = _flattened(referred_to(root, reference), root, seen)
        always.append(seen[reference])
    for word in ("anyOf", "oneOf"):
        branches = [_flattened(each, root, seen) for each in node.get(word, ()) if each.get("type") != "null"]
        if branches:
            names = dict.fromkeys(name for own, _ in branches for name in own)
            merged = {name: _either([own[name] for own, _ in branches if name in own]) for name in names}
            always.append((merged, [name for name in branches[0][1] if all(name in own for _, own in branches)]))
    for more, needed in always:
        properties |= {name: {**each, **properties.get(name, {})} for name, each in more.items()}
        required += needed
    return properties, list(dict.fromkeys(required))


def _either(schemas: list[Schema]) -> Schema:
    distinct = list({msgspec.json.encode(schema): schema for schema in schemas}.values())
    if len(distinct) == 1:
        return distinct[0]
    choices = [choice for each in distinct for choice in each.get("enum", [each.get("const")])]
    if all(isinstance(choice, str) for choice in choices) and not any("description" in each for each in distinct):
        return {"type": "string", "enum": list(dict.fromkeys(choices))}
    return {"anyOf": distinct}


def _fit(node: Schema) -> Schema:
    if "properties" in node:
        node["properties"] = {
            fit_property(name): each if _FIT_NAME.fullmatch(name) else {"title": name, **each}
            for name, each in node["properties"].items()
        }
    if "required" in node:
        node["required"] = [fit_property(name) for name in node["required"]]
    if not _compiles(node.get("pattern", "")):
        del node["pattern"]
    if not all(map(_compiles, node.get("patternProperties", ()))):
        del node["patternProperties"]
        node.pop("additionalProperties", None)
    return with_items(node)


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _for_checking(schema: Schema) -> Schema:
    nodes: list[Schema] = []

    def note(node: Schema) -> Schema:
        nodes.append(_lenient(node))
        return nodes[-1]

    lenient: Schema = rewritten(schema, note)
    # Generators close each part of an intersection, which no object can then satisfy.
    parts = [part for node in nodes if _is_intersection(node) for part in (node, *node.get("allOf", ()))]
    opened = set()
    for part in parts:
        if id(part) not in opened:
            opened.add(id(part))
            part.pop("additionalProperties", None)
            parts += [each for word in COMBINERS for each in part.get(word, ())]
            parts += [referred_to(lenient, part["$ref"])] if "$ref" in part else []
    return lenient


def _is_intersection(node: Schema) -> bool:
    return len(node.get("allOf", ())) + sum(word in node for word in ("properties", "$ref", "anyOf")) > 1


def _lenient(node: Schema) -> Schema:
    if "patternProperties" in node:
        node.pop("additionalProperties", None)
    if "oneOf" in node:  # Servers take the first branch that fits.
        node["anyOf"] = node.pop("oneOf")
    if "required" in node and (properties := node.get("properties")):
        # A name that is no property may be a slip, and a server fills in a default or a read-only value itself.
        node["required"] = [
            name
            for name in node["required"]
            if name in properties and "default" not in properties[name] and not properties[name].get("readOnly")
        ]
    if "default" in node and "enum" in node and node["default"] not in (None, *node["enum"]):
        node["enum"] = [*node["enum"], node["default"]]
    return {word: value for word, value in node.items() if word not in _LEFT_TO_THE_SERVER}
