"""A prompt, whose content is in the Messages API's form, as the body of a Chat Completions request."""

from __future__ import annotations

from collections.abc import Iterator

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Prompt, schema_instruction
from isthmus.gateway.tasks.parts import json_text

_STRICT_WORDS = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf", "description", "title"}
)


def body_of(prompt: Prompt) -> dict[str, Json]:
    system, schema = prompt.system, prompt.output_schema
    if schema is not None:
        # Some servers ignore `response_format`, and others use it to constrain the model without showing it.
        system += schema_instruction(schema)
    messages = [{"role": "system", "content": system}]
    for message in prompt.messages:
        messages += _asked(message["content"]) if message["role"] == "user" else [_answered(message["content"])]

    body: dict[str, Json] = {"model": prompt.model, "messages": messages}
    if prompt.tools:
        body["tools"] = [_function(tool) for tool in prompt.tools]
    if prompt.effort:
        body["reasoning_effort"] = prompt.effort
    if schema is not None and schema.get("type") == "object":
        wanted = {"name": "answer", "schema": schema, "strict": _enforceable(schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": wanted}
    return body


def _function(tool: Json) -> Json:
    parameters = {"properties": {}, **tool["input_schema"]}
    function = {"name": tool["name"], "description": tool["description"], "parameters": parameters}
    return {"type": "function", "function": function}


def _asked(blocks: list[Json]) -> Iterator[Json]:
    """A tool's result is a message of its own, and can hold only text, so its pictures follow as the user's."""
    rest = []
    for block in blocks:
        if block["type"] == "tool_result":
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _text(block["content"])}
            rest += [each for each in block["content"] if each["type"] != "text"]
        else:
            rest.append(block)
    if any(block["type"] != "text" for block in rest):
        yield {"role": "user", "content": [_part(block) for block in rest]}
    elif rest:
        yield {"role": "user", "content": _text(rest)}


def _answered(blocks: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": _text(blocks) or None}
    if uses := [block for block in blocks if block["type"] == "tool_use"]:
        message["tool_calls"] = [
            {"id": use["id"], "type": "function", "function": {"name": use["name"], "arguments": _arguments(use)}}
            for use in uses
        ]
    return message


def _arguments(use: Json) -> str:
    """Some servers refuse to be sent back the malformed arguments that their own model wrote."""
    return json_text(use["input"] if isinstance(use["input"], dict) else {})


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    url = f"data:{block['source']['media_type']};base64,{block['source']['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def _enforceable(schema: Json) -> bool:
    """Strict mode refuses any schema that allows an optional or an unnamed property."""
    if not (isinstance(schema, dict) and schema.keys() <= _STRICT_WORDS and schema.keys() & {"type", "anyOf"}):
        return False
    properties, types = schema.get("properties", {}), schema.get("type", "")
    if "object" in types and (
        schema.get("additionalProperties") is not False or set(schema.get("required", ())) != set(properties)
    ):
        return False
    items = [schema.get("items")] if "array" in types else []
    return all(map(_enforceable, (*properties.values(), *items, *schema.get("anyOf", ()))))
