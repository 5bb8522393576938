"""JSON Schemas of the home's files, for editors."""

from functools import reduce
from operator import or_
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from isthmus.gateway.agents.card import CardClasses
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.policy.schema import Policy


class _AsWritten(GenerateJsonSchema):
    """Describes what a file may say, which is not quite what the loaded model may hold."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        entries = super().tuple_schema(schema)
        return {"anyOf": [entries, entries["items"]]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().default_schema(schema)
        if described.get("default") in (None, "", [], {}):
            described.pop("default", None)
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        """Keys stay in the order in which the models give them."""
        return {**value, "$defs": dict(sorted(value["$defs"].items()))}


def json_schemas(kinds: CardClasses) -> dict[str, dict[str, Any]]:
    """The schemas named `card`, `policy` and `settings`."""
    models: dict[str, Any] = {"card": reduce(or_, kinds.values()), "policy": Policy, "settings": Settings}
    schemas = {
        name: {"$schema": _AsWritten.schema_dialect, **TypeAdapter(model).json_schema(schema_generator=_AsWritten)}
        for name, model in models.items()
    }
    for model in kinds.values():
        card = schemas["card"]["$defs"][model.__name__]
        card["required"] = ["kind", *(key for key in card["required"] if key != "name")]
        del card["properties"]["kind"]["default"]
    return schemas
