import pytest

from isthmus.adapters.console.samples import NoSample, Sampler
from isthmus.gateway.agents.schemas import violation

TREE = {"type": "object", "required": ["next"], "properties": {"next": {"$ref": "#"}}}


@pytest.mark.parametrize(
    "field",
    [
        {},
        {"type": ["null", "string"]},
        {"type": "string", "minLength": 12},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": "^[a-z]+$", "minLength": 4},
        {"type": "string", "pattern": "(?=x)x", "examples": ["x"]},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        {"type": "integer", "exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"type": "integer"}},
        {"type": "array", "minItems": 2, "prefixItems": [{"const": 0}, {"type": "boolean"}]},
        {"anyOf": [{"enum": ["a", "b"]}, {"type": "null"}], "default": None},
        {"allOf": [{"required": ["a"]}, {"required": ["b"], "properties": {"a": {"type": "number"}}}]},
    ],
)
def test_a_sample_fits_its_schema(field):
    schema = {"type": "object", "required": ["field"], "properties": {"field": field}}
    assert violation(schema, Sampler(schema).sample(schema)) is None


@pytest.mark.parametrize("schema", [TREE, {"minLength": 10**9}])
def test_a_schema_without_a_small_sample_gets_none(schema):
    with pytest.raises(NoSample):
        Sampler(schema).sample(schema)
