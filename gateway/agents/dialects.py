"""Reading a schema in an older or looser dialect (OpenAPI, drafts 3 to 7, written by hand) as JSON Schema 2020-12.

A clean schema comes out as it went in. A keyword that cannot be understood is left out.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote

from isthmus.gateway.json import Json

Schema = dict[str, Json]

COMBINERS = ("allOf", "anyOf", "oneOf")
_ONE = (
    *("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedProperties", "unevaluatedItems", "contentSchema"),
)
_LISTS = (*COMBINERS, "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = tuple(f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains"))
_PLAIN: dict[str, type] = {
    **dict.fromkeys(("title", "description", "format", "pattern", "$comment"), str),
    **dict.fromkeys(("contentEncoding", "contentMediaType"), str),
    **dict.fromkeys(("uniqueItems", "readOnly", "writeOnly", "deprecated"), bool),
    **dict.fromkeys(("default", "const"), object),
    "examples": list,
}
_KEYWORDS = {*_ONE, *_LISTS, *_MAPS, *_PLAIN, "type", "required", "enum", "definitions", "$ref", "$schema"}
_SPELLINGS = {
    "string": "str text date datetime date-time uuid",
    "integer": "int long int32 int64 bigint",
    "number": "float double decimal",
    "boolean": "bool",
    "array": "list tuple set",
    "object": "dict map",
    "null": "none nonetype",
}
_TYPES = {word: kind for kind, others in _SPELLINGS.items() for word in (kind, *others.split())}
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_DEEPEST = 40


def normalised(schema: Json) -> Schema:
    """A valid schema, each of whose references is `#` or names one of its `$defs`."""
    if not isinstance(schema, dict):
        return {}
    reader = _Reader(schema)
    root = reader.read(schema, 0)
    definitions = reader.definitions()
    return {**root, "$defs": definitions} if definitions else root


def object_schema(schema: Json) -> Schema:
    """The schema of a tool's arguments, which are an object whatever it says."""
    if _is_bare_properties(schema):
        schema = {"properties": schema}
    root = normalised(schema)
    if "object" not in (types_of(root) or ["object"]) and "properties" not in root:
        return {"type": "object"}
    return {**root, "type": "object"}


def types_of(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else list(kind)


def is_of_type(value: Json, types: list[str]) -> bool:
    kind = _KINDS.get(type(value), "null")
    return kind in types or (kind == "integer" and "number" in types)


def referred_to(root: Schema, reference: str) -> Schema:
    found = pointed_to(root, reference)
    return found if isinstance(found, dict) else {}


def rewritten(schema: Json, change: Callable[[Schema], Schema]) -> Json:
    """A normalised schema with `change` applied to a copy of each schema in it, the innermost first."""
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for word, value in schema.items():
        if word in _ONE:
            node[word] = rewritten(value, change)
        elif word in _LISTS:
            node[word] = [rewritten(each, change) for each in value]
        elif word in _MAPS:
            node[word] = {name: rewritten(each, change) for name, each in value.items()}
    return change(node)


class _Reader:
    """Reads one schema, and gathers whatever its references point to."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._targets: list[tuple[str, Schema]] = []
        self._names: dict[int, str] = {}
        self._anchors: dict[str, Schema] | None = None

    def definitions(self) -> Schema:
        # Reading one may add others to the list.
        return {name: self.read(target, 1) for name, target in self._targets}

    def read(self, given: Json, depth: int) -> Schema:
        if isinstance(given, str):
            given = {"type": given}
        if not isinstance(given, dict) or depth > _DEEPEST:
            return {}
        given = _with_current_keywords(given)
        node: Schema = {}
        for word, value in given.items():
            if word in _PLAIN or word.startswith("x-"):
                if isinstance(value, _PLAIN.get(word, object)) and word != "x-nullable":
                    node[word] = value
            elif (understood := self._keyword(word, value, depth + 1)) is not None:
                node[word] = understood
        _reconcile_enum(node)
        return _or_null(node) if True in (given.get("nullable"), given.get("x-nullable")) else node

    def _keyword(self, word: str, value: Json, depth: int) -> Json:
        if word in _ONE and isinstance(value, bool | dict | str):
            return value if isinstance(value, bool) else self.read(value, depth)
        if word in _LISTS and isinstance(value, list):
            return [self.read(each, depth) for each in value] or None
        if word in _MAPS and word != "$defs" and isinstance(value, dict):
            return {name: self.read(each, depth) for name, each in value.items() if each is not False}
        if word == "$ref" and isinstance(value, str):
            return self._reference(value)
        if word == "required" and isinstance(value, list):
            return list(dict.fromkeys(name for name in value if isinstance(name, str)))
        if word == "dependentRequired" and isinstance(value, dict):
            return {name: self._keyword("required", names, depth) or [] for name, names in value.items()}
        if word == "enum" and isinstance(value, list):
            return value or None
        if word == "type":
            return _type(value)
        return _limit(word, value) if word in _BOUNDS or word in _COUNTS else None

    def _reference(self, reference: str) -> str | None:
        target = pointed_to(self._root, reference) or self._anchored(reference)
        if target is self._root:
            return "#"
        if not isinstance(target, dict):
            return None
        if id(target) not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII) or "item"
            while name in self._names.values():
                name += f"_{len(self._names)}"
            self._names[id(target)] = name
            self._targets.append((name, target))
        return f"#/$defs/{self._names[id(target)]}"

    def _anchored(self, reference: str) -> Schema | None:
        if self._anchors is None:
            self._anchors = {}
            nodes: list[Json] = [self._root]
            for node in nodes:
                if isinstance(node, dict):
                    for word, prefix in (("$anchor", "#"), ("$id", ""), ("id", "")):
                        if isinstance(node.get(word), str):
                            self._anchors.setdefault(prefix + node[word], node)
                    nodes += node.values()
                elif isinstance(node, list):
                    nodes += node
        return self._anchors.get(reference)


def pointed_to(root: Json, reference: str) -> Json:
    start, *steps = unquote(reference).split("/")
    node = root if start == "#" else None
    for step in steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node


def _is_bare_properties(schema: Json) -> bool:
    """Whether somebody wrote the properties alone, as in `{"city": {"type": "string"}}`."""
    if not isinstance(schema, dict) or not schema or schema.keys() & (_KEYWORDS - _PLAIN.keys()):
        return False
    return all(_type(each.get("type") if isinstance(each, dict) else each) for each in schema.values())


def _with_current_keywords(given: Schema) -> Schema:
    node = dict(given)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True:
            node[exclusive] = node.pop(bound, None)
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.get("additionalItems")
    if isinstance(properties := node.get("properties"), dict):
        marked = [name for name, each in properties.items() if isinstance(each, dict) and each.get("required") is True]
        if marked:
            node["required"] = [*node["required"], *marked] if isinstance(node.get("required"), list) else marked
    elif properties == []:  # PHP writes an empty object so.
        node["properties"] = {}
    return node


def _type(value: Json) -> str | list[str] | None:
    words = value.split("|") if isinstance(value, str) else value
    if not isinstance(words, list):
        return None
    known = [_TYPES[word] for each in words if (word := str(each).strip().lower()) in _TYPES]
    if not known or len(known) < len(words):
        return None
    return known[0] if isinstance(value, str) and len(known) == 1 else list(dict.fromkeys(known))


def _limit(word: str, value: Json) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", value):
        value = float(value) if "." in value else int(value)
    if type(value) not in (int, float):
        return None
    if word in _COUNTS:
        return int(value) if value >= 0 else None
    return None if word == "multipleOf" and value <= 0 else value


def _reconcile_enum(node: Schema) -> None:
    """Where the choices contradict the type, they are what its author meant."""
    types, choices = types_of(node), node.get("enum", ())
    if types and not all(is_of_type(choice, types) for choice in choices):
        if types == ["array"] and isinstance(node.get("items", {}), dict):
            node["items"] = {**node.get("items", {}), "enum": node.pop("enum")}
            _reconcile_enum(node["items"])
        else:
            node["type"] = list(dict.fromkeys([*types, *(_KINDS.get(type(choice), "null") for choice in choices)]))


def _or_null(node: Schema) -> Schema:
    if node.keys() & {*COMBINERS, "$ref", "const"}:
        return {"anyOf": [node, {"type": "null"}]}
    if "type" in node and "null" not in types_of(node):
        node["type"] = [*types_of(node), "null"]
    if None not in node.get("enum", [None]):
        node["enum"] = [*node["enum"], None]
    return node
