"""What Chat Completions and Responses both refuse, and their content in the shape of the Messages API."""

import re

from tests.support.model_server.checks import fields, need, tool_schema
from tests.support.model_server.tokenizer import text_of

_NOT_STRICT = {"allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "uniqueItems"}
_NOT_STRICT |= {"patternProperties", "propertyNames", "unevaluatedProperties", "minProperties", "maxProperties"}
# For each kind of part: the block that it counts as, its required fields and its optional ones.
_PARTS = {
    "text": ("text", "text", ""),
    "input_text": ("text", "text", ""),
    "output_text": ("text", "text", "annotations logprobs"),
    "refusal": ("text", "refusal", ""),
    "image_url": ("image", "image_url", ""),
    "input_image": ("image", "", "detail file_id image_url"),
    "input_audio": ("document", "input_audio", ""),
    "file": ("document", "file", ""),
    "input_file": ("document", "", "detail file_data file_id file_url filename"),
}


def supported(condition, name, why="is not supported with this model"):
    need(condition, f"Unsupported parameter: '{name}' {why}.", code="unsupported_parameter", param=name)


def within(value, name, least, most):
    fits = value is None or (type(value) is int and least <= value <= most)
    need(fits, f"Invalid '{name}': expected an integer from {least} to {most}.", code="invalid_value", param=name)


def named(name, where):
    need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"{where}.name: must match [a-zA-Z0-9_-]{{1,64}}", param=where)


def controls(body, model, effort):
    need(type(body.get("stream", False)) is bool, "stream: must be a boolean", param="stream")
    streams = body.get("stream") or "stream_options" not in body
    need(streams, "The 'stream_options' parameter is only allowed when 'stream' is enabled.", param="stream_options")
    need(0 <= body.get("temperature", 1) <= 2, "temperature: must be from 0 to 2", param="temperature")
    need(effort in (None, "none", "minimal", "low", "medium", "high", "xhigh", "max"), "reasoning effort: unknown")
    supported(model.reasons or model.compatible or effort is None, "reasoning effort")
    if model.reasons and effort != "none":
        supported(body.get("temperature", 1) == 1, "temperature")
        supported(body.get("top_p", 1) == 1, "top_p")


def content(value, kinds, where):
    """Blocks, from a string or from parts of the `kinds` named."""
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    need(isinstance(value, list), f"{where}.content: must be a string or an array", param=where)
    blocks = []
    for part in value:
        need(part["type"] in kinds.split(), f"{where}: a part must be one of: {kinds}", param=where)
        kind, required, optional = _PARTS[part["type"]]
        fields(part, where, f"type {required}", f"{optional} prompt_cache_breakpoint")
        if kind == "text":
            need(isinstance(part[required], str), f"{where}.{required}: must be a string", param=where)
            blocks.append({"type": "text", "text": part[required]})
        else:
            blocks.append({"type": kind, "source": {"type": "base64", "data": str(part)}})
    return blocks


def call(call_id, name, arguments, where):
    named(name, where)
    need(isinstance(arguments, str), f"{where}.arguments: must be a string", param=where)
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def add_result(turns, call_id, blocks):
    if not (turns and turns[-1]["content"] and turns[-1]["content"][-1]["type"] == "tool_result"):
        turns.append({"role": "user", "content": []})
    turns[-1]["content"].append({"type": "tool_result", "tool_use_id": call_id, "content": blocks})


def function(spec, where):
    named(spec["name"], where)
    schema = spec.get("parameters") or {"type": "object"}
    need(schema.get("type", "object") == "object", f"{where}.parameters: must be of type object", param=where)
    if spec.get("strict") and spec.get("parameters"):
        _strict_root(schema, f"{where}.parameters")
    tool_schema(schema, f"{where}.parameters")
    banned = schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
    need(not banned, f"{where}.parameters: no {sorted(banned)} at the top level", param=where)
    _arrays_have_items(schema, f"{where}.parameters")
    return {"name": spec["name"], "description": spec.get("description"), "input_schema": schema}


def _arrays_have_items(schema, where):
    if isinstance(schema, dict):
        need("array" not in schema.get("type", "") or "items" in schema, f"{where}: array schema missing items")
        for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")):
            _arrays_have_items(child, where)


def choice(value, name, tools):
    need(isinstance(value, dict) or value in ("auto", "none", "required"), "tool_choice: unknown", param="tool_choice")
    need(tools or value in ("auto", "none"), "tool_choice: needs 'tools'", param="tool_choice")
    need(name in (None, *(tool.get("name") for tool in tools)), "tool_choice: no such tool", param="tool_choice")


def output_format(kind, spec, turns, where):
    need(kind in ("text", "json_object", "json_schema"), f"{where}.type: unknown", param=where)
    if kind == "json_object":
        asked = any("json" in text_of(turn["content"]).lower() for turn in turns)
        need(asked, f"{where}: the messages must contain the word 'json' to use json_object", param=where)
    if kind != "json_schema":
        return None
    fields(spec, where, "name", "schema strict description")
    named(spec["name"], where)
    if spec.get("strict"):
        _strict_root(spec["schema"], f"{where}.schema")
    return {"type": "json_schema", "schema": spec.get("schema")}


def _strict_root(schema, where):
    need(schema.get("type") == "object" and "anyOf" not in schema, f"{where}: the root must be an object", param=where)
    _strict(schema, where, schema)


def _strict(schema, where, root):
    def valid(condition, why):
        need(condition, f"Invalid schema for {where}: {why}.", code="invalid_json_schema", param=where)

    valid(not schema.keys() & _NOT_STRICT, f"{sorted(schema.keys() & _NOT_STRICT)} is not permitted")
    valid(schema.keys() & {"type", "anyOf", "$ref", "enum", "const"}, "a schema needs a type")
    if "object" in schema.get("type", ""):
        valid(schema.get("additionalProperties") is False, "additionalProperties must be false")
        valid(set(schema.get("required", [])) == set(schema.get("properties", {})), "every property must be required")
    valid("array" not in schema.get("type", "") or "items" in schema, "an array needs items")
    if "$ref" in schema:
        group, _, name = schema["$ref"].removeprefix("#/").partition("/")
        valid(schema["$ref"] == "#" or name in root.get(group, {}), "$ref must name a definition in this schema")
        valid(len(schema) == 1, "$ref cannot have other keywords")
    children = [child for group in ("properties", "$defs", "definitions") for child in schema.get(group, {}).values()]
    for child in (*children, *schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])):
        _strict(child, where, root)
