"""No schema and no value can hold the event loop, and the verdicts are still the library's."""

import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from isthmus.gateway.agents import keywords, patterns, schemas, time_limit
from isthmus.gateway.agents.coercion import coerced
from isthmus.gateway.agents.schemas import find_violation, violation
from isthmus.gateway.errors import TooLarge

pytestmark = pytest.mark.anyio
SLOW, TEXT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def doubling(word):
    levels = {f"n{depth}": {word: [{"$ref": f"#/$defs/n{depth + 1}"}] * 2} for depth in range(40)}
    return {"$ref": "#/$defs/n0", "$defs": {**levels, "n40": {"type": "string" if word == "anyOf" else "object"}}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(time_limit, "SECONDS", 0.2)
    monkeypatch.setattr(patterns, "SECONDS", 0.05)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, TEXT),
        ({"not": {"pattern": SLOW}}, TEXT),
        ({"propertyNames": {"pattern": SLOW}}, {TEXT: 1}),
        ({"patternProperties": {SLOW: {}}}, {TEXT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {TEXT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW: {}}}]}, {TEXT: 1}),
        ({"$schema": DRAFT_7, "items": {"$ref": "#"}, "pattern": SLOW}, [TEXT]),
        ({"items": {"$schema": DRAFT_7, "pattern": SLOW}}, [TEXT]),
        ({"pattern": "((a{1000}){1000}){1000}"}, "a"),
        (doubling("anyOf"), {}),
        (doubling("allOf"), {}),
    ],
)
async def test_a_check_that_would_never_end_is_refused_by_its_limit(impatient, schema, value):
    assert "the limit" in await find_violation(schema, value)


async def test_coercion_has_the_same_limit(impatient):
    with pytest.raises(TooLarge, match="the limit"):
        await time_limit.limited({}, coerced, doubling("allOf"), {})


@pytest.mark.parametrize("schema", [{"uniqueItems": True}, {"items": {"enum": [{"id": n} for n in range(2500)]}}])
def test_each_item_is_looked_at_a_fixed_number_of_times(monkeypatch, schema):
    looks, key = [], keywords._key
    monkeypatch.setattr(keywords, "_key", lambda value: looks.append(1) or key(value))
    assert violation(schema, [{"id": number} for number in range(2500)]) is None
    assert 2500 <= len(looks) <= 5 * 2500


async def test_only_a_small_check_of_a_known_schema_runs_on_the_loop(monkeypatch):
    monkeypatch.setattr(time_limit, "ON_THE_LOOP", 60)
    schema, places, check = {"items": {"type": "integer"}}, [], schemas._violation
    await find_violation(schema, [])
    monkeypatch.setattr(schemas, "_violation", lambda *given: places.append(threading.get_ident()) or check(*given))
    assert await asyncio.gather(find_violation(schema, [1]), find_violation(schema, [1] * 3000)) == [None, None]
    assert [place == threading.get_ident() for place in places] == [True, False]


NAMES = st.sampled_from(["a", "b", "ab"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, 1.5, True, False, None, "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
SCHEMAS = st.recursive(
    st.booleans() | st.sampled_from([{"pattern": "^a"}, {"type": "integer"}, {"enum": [1, [True], {"a": 0}]}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(NAMES, inner, max_size=2),
            "patternProperties": st.dictionaries(st.sampled_from(["^a", "b$"]), inner, max_size=1),
            **dict.fromkeys(["additionalProperties", "unevaluatedProperties", "if", "then", "else"], inner),
            **dict.fromkeys(["anyOf", "allOf"], st.lists(inner, min_size=1, max_size=2)),
        },
    ),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(SCHEMAS, st.dictionaries(NAMES, VALUES, max_size=3) | VALUES)
def test_our_keywords_agree_with_the_library(schema, value):
    assert (violation(schema, value) is None) == Draft202012Validator(schema).is_valid(value)


@pytest.mark.parametrize(
    ("items", "unique"),
    [([1, 1.0], False), ([1, True], True), ([1, "1"], True), ([{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}], False)],
)
def test_items_are_equal_as_json_schema_has_it(items, unique):
    assert (violation({"uniqueItems": True}, items) is None) == unique
