"""A prompt as the body of a Messages request."""

from __future__ import annotations

from isthmus.adapters.claude.schemas import enforceable
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Prompt, schema_instruction

_UNCACHEABLE = ("thinking", "redacted_thinking")


def body_of(prompt: Prompt) -> dict[str, Json]:
    """Marks three prefixes for caching, on copies, so that the caller's transcript stays as it is.

    The system prompt and tools are shared by every run of a card. The end of the messages is what the next turn will
    read. The end of the previous request is marked again because the API looks back only 20 blocks for it.
    """
    messages = list(prompt.messages)
    asked = [index for index, message in enumerate(messages[:-1]) if message["role"] == "user"]
    for index in (*asked[-1:], -1) if messages else ():
        messages[index] = {**messages[index], "content": _marked(messages[index]["content"])}

    body: dict[str, Json] = {"model": prompt.model, "messages": messages}
    system, output_format = prompt.system, _format(prompt.output_schema)
    if prompt.output_schema is not None and output_format is None:
        system += schema_instruction(prompt.output_schema)
    if system.strip():
        body["system"] = _marked(system)
    if prompt.tools:
        body["tools"] = prompt.tools if "system" in body else _marked(prompt.tools)
    if prompt.effort:
        body["output_config"] = {"effort": prompt.effort}
    if output_format:
        body.setdefault("output_config", {})["format"] = output_format
    return body


def _marked(content: str | list[Json]) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
    for index in reversed(range(len(blocks))):
        if blocks[index].get("type") not in _UNCACHEABLE:
            blocks[index] = {**blocks[index], "cache_control": {"type": "ephemeral"}}
            break
    return blocks


def _format(schema: Json) -> Json:
    """The API enforces only part of JSON Schema. The SDK moves the rest into descriptions, for the model to read.

    None for a schema that this would change. The model is then only shown it, and its answer is checked as any is.
    """
    from anthropic import transform_schema

    try:
        return {"type": "json_schema", "schema": transform_schema(schema)} if enforceable(schema) else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
