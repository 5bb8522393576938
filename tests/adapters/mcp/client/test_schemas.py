"""Schemas in older and looser dialects, and arguments as models type them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from isthmus.adapters.mcp.client.arguments import arguments, settled
from isthmus.gateway.agents.dialects import object_schema
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.agents.schemas import violation
from isthmus.gateway.agents.tool_schemas import fit_property, for_checking, for_models
from isthmus.gateway.errors import Invalid
from isthmus.gateway.tasks.parts import Data, Message
from tests.support.model_server import messages_rules, openai_rules

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
LEFT_OUT = object()


def sent(schema, given):
    tool = Ability(name="tool", input_schema=object_schema(schema))
    return arguments("card", tool, settled("card", tool, Message("user", (Data(given),))).parts)


def shown(schema):
    """The schema for a model, which both APIs must accept."""
    fitted = for_models(schema)
    messages_rules._tools([{"name": "tool", "input_schema": fitted}])
    openai_rules.function({"name": "tool", "parameters": fitted}, "tools.0")
    return fitted


def holding(field, **more):
    return {"type": "object", "properties": {"x": field}, **more}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.parametrize(
    ("field", "fitting", "misfit"),
    [
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, 5, 0),
        ({"type": "number", "maximum": "9", "exclusiveMaximum": False}, 9, 10),
        ({"type": "string", "nullable": True, "enum": ["a"]}, None, "b"),
        ({"type": "Int", "required": True, "description": None}, 1, "one"),
        ("str", "a", True),
        ({"type": "string", "enum": [1, 2]}, 1, 3),
        ({"type": "array", "enum": ["a", "b"]}, ["a"], ["c"]),
        ({"type": "array", "items": [STRING, INTEGER], "additionalItems": False}, ["a", 1], ["a", 1, 2]),
        ({"type": "number", "multipleOf": 0.1}, 0.3, "x"),
        ({"oneOf": [{"type": "number"}, INTEGER]}, 1, "x"),
        ({"type": "string", "not": {"pattern": "^_"}}, "a", True),
        ({"allOf": [closed(a=INTEGER), closed(b=INTEGER)]}, {"a": 1, "b": 2}, {"a": 1}),
        ({"type": "object", "patternProperties": {r"^\p{L}$": {}}, "additionalProperties": False}, {"é": 1}, 1),
        (closed(a=INTEGER, b={**INTEGER, "default": 1}), {"a": 1}, {"a": 1, "c": 2}),
        ({"$ref": "#/components/schemas/A~1B"}, 1, "x"),
        ({"$ref": "#/definitions/tree"}, {"kids": [{"kids": []}]}, {"kids": [{"kids": 1}]}),
        ({"$ref": "#named"}, "a", True),
        ({"$ref": "#"}, {"x": {}}, 1),
    ],
)
def test_a_loose_schema_admits_what_its_author_meant_and_no_more(field, fitting, misfit):
    schema = holding(
        field,
        components={"schemas": {"A/B": INTEGER}},
        definitions={
            "tree": {
                "type": "object",
                "properties": {"kids": {"type": "array", "items": {"$ref": "#/definitions/tree"}}},
            },
            "other": {"id": "#named", **STRING},
        },
    ) | {"$schema": "http://json-schema.org/draft-04/schema#"}
    assert sent(schema, {"x": fitting}) == {"x": fitting}
    assert Draft202012Validator(shown(schema))
    with pytest.raises(Invalid, match="do not fit"):
        sent(schema, {"x": misfit})


@pytest.mark.parametrize(
    "field",
    [
        *({"$ref": target} for target in ("#/nowhere", "other.json#/a", "#/properties/x", 5)),
        *({"type": "Customer"}, {"enum": []}, {"anyOf": {}}, {"minLength": -1}, None, [1]),
    ],
)
def test_where_a_schema_cannot_be_understood_the_server_judges(field):
    assert sent(holding(field), {"x": "3"}) == {"x": "3"}
    shown(holding(field))


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        (INTEGER, "3", 3),
        (INTEGER, "007", 7),
        (INTEGER, "+3", 3),
        (INTEGER, "-00", 0),
        ({"type": "number"}, ".5", 0.5),
        ({"type": "number"}, "-01.50", -1.5),
        ({"type": "boolean"}, 1, True),
        (STRING, 10115, "10115"),
        (INTEGER, " 3.0 ", 3),
        (INTEGER, str(2**70 + 1), 2**70 + 1),
        ({"type": "number"}, "-0.5", -0.5),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        (closed(a={"type": "boolean"}), '{"a": "false"}', {"a": False}),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "3", 3),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "null", None),
        ({"anyOf": [INTEGER, STRING]}, "3", "3"),
        (
            {"oneOf": [closed(k={"const": "s"}, v=STRING), closed(k={"const": "n"}, v=INTEGER)]},
            {"k": "n", "v": "3"},
            {"k": "n", "v": 3},
        ),
        (STRING, '{"a": 1}', '{"a": 1}'),
        (STRING, "null", "null"),
        (STRING, "", ""),
        (STRING, None, LEFT_OUT),
        (INTEGER, "", LEFT_OUT),
        ({"type": ["string", "null"]}, None, None),
    ],
)
def test_arguments_are_read_as_a_model_meant_them(field, typed, meant):
    assert repr(sent(holding(field), {"x": typed})) == repr({} if meant is LEFT_OUT else {"x": meant})


@pytest.mark.parametrize("typed", ["3.5", "three", "true", True, "NaN", "9007199254740993.0", None, ""])
def test_what_has_no_plain_reading_is_refused(typed):
    with pytest.raises(Invalid, match="x: "):
        sent(holding(INTEGER, required=["x"]), {"x": typed})


def test_a_clean_schema_is_shown_as_it_is():
    field = {"type": "array", "items": {"$ref": "#/$defs/Tag"}, "minItems": 1, "description": "Tags.", "default": ["a"]}
    schema = holding(field, required=["x"], **{"$defs": {"Tag": {**STRING, "pattern": "^[a-z]+$"}}})
    assert shown(schema) == schema


@pytest.mark.parametrize("word", ["oneOf", "anyOf"])
def test_every_branch_at_the_root_is_shown(word):
    branches = {
        "open": closed(action={"const": "open"}, path=STRING),
        "close": closed(action={"enum": ["close"]}, fd=INTEGER),
    }
    schema = {word: [{"$ref": f"#/$defs/{name}"} for name in branches], "$defs": branches}
    assert shown(schema)["required"] == ["action"]
    assert shown(schema)["properties"] == {
        "action": {**STRING, "enum": ["open", "close"]},
        "path": STRING,
        "fd": INTEGER,
    }
    assert sent(schema, {"action": "close", "fd": "3"}) == {"action": "close", "fd": 3}
    assert sent(schema, {"action": "close", "fd": 3, "path": None}) == {"action": "close", "fd": 3}


def test_properties_written_without_their_object_are_shown():
    assert shown({"city": "string", "days": INTEGER})["properties"] == {"city": STRING, "days": INTEGER}


# Each strategy gives a schema, a value that fits it, and that value as a model might send it.

NAMES = st.sampled_from(["a", "type", "properties", "required", "$ref", "tags[]", "tags", "名前", "a b", "x" * 70, ""])
NOISE = st.sampled_from(
    [{}, {"description": None}, {"example": 1}, {"format": "int64"}, {"examples": "x"}, {"id": 3}, {"required": False}]
)


def scalar(spellings, values, **more):
    return st.tuples(st.sampled_from(spellings), values, st.booleans()).map(
        lambda drawn: (
            {"type": drawn[0], **more},
            drawn[1],
            json.dumps(drawn[1]) if drawn[2] and not isinstance(drawn[1], str) else drawn[1],
        )
    )


SCALARS = st.one_of(
    scalar(["integer", "int", "Long"], st.integers(1, 2**70), minimum=0, exclusiveMinimum=True),
    scalar(["number", "float"], st.sampled_from([0.3, 7, -1.1]), multipleOf=0.1, maximum="7"),
    scalar(["boolean", "bool"], st.booleans()),
    scalar(["string", "STRING", "str", "any"], st.sampled_from(["", "3", "null", "é", "[1]"]), pattern=r"\p{L}*"),
    scalar(["string", "integer"], st.none(), nullable=True).map(lambda drawn: (drawn[0], None, None)),
)


@st.composite
def objects(draw, inner):
    fields = draw(st.dictionaries(NAMES, inner, max_size=3))
    schema = {"properties": {name: field | draw(NOISE) for name, (field, _, _) in fields.items()}}
    schema |= draw(st.sampled_from([{"type": "object"}, {"type": "dict", "additionalProperties": False}, {}]))
    schema["required"] = draw(st.sampled_from([None, [*fields, *fields], True]))
    schema["properties"]["unused"] = STRING
    typed = {fit_property(name): each for name, (_, _, each) in fields.items()}
    typed |= draw(st.sampled_from([{}, {"unused": None}]))
    return schema, {name: value for name, (_, value, _) in fields.items()}, typed


@st.composite
def wrapped(draw, inner):
    schema, value, typed = draw(inner)
    return draw(
        st.sampled_from(
            [
                ({"type": "array", "items": schema}, [value, value], [typed, typed]),
                ({"type": "list", "items": [schema]}, [value], json.dumps([typed])),
                ({"allOf": [schema]}, value, typed),
                ({"oneOf": [schema, schema]}, value, typed),
                ({"move": schema}, value, typed),
            ]
        )
    )


def with_references(schema, group):
    """Moves each schema that is marked so to the root's `group`."""
    moved = {}

    def walk(node):
        if isinstance(node, list):
            return [walk(each) for each in node]
        if not isinstance(node, dict):
            return node
        if "move" in node:
            target = walk(node["move"])
            moved[f"T {len(moved)}"] = target
            return {"$ref": f"#/{group}/T%20{len(moved) - 1}"}
        return {key: walk(value) for key, value in node.items()}

    return walk(schema) | {group: moved}


@settings(max_examples=250, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    objects(st.recursive(SCALARS, lambda inner: objects(inner) | wrapped(inner), max_leaves=5)),
    st.sampled_from(["$defs", "definitions", "components"]),
)
def test_no_arguments_that_fit_a_loose_schema_are_refused(drawn, group):
    schema, value, typed = drawn
    schema = with_references(schema, group)
    assert violation(for_checking(schema), value) is None
    assert sent(schema, value) == sent(schema, typed) == value
    assert object_schema(object_schema(schema)) == object_schema(schema)
    shown(schema)
