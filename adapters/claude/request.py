"""A prompt as the body of a Messages request."""

from __future__ import annotations

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import ModelError, Prompt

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
    if prompt.system.strip():
        body["system"] = _marked(prompt.system)
    if prompt.tools:
        body["tools"] = prompt.tools if "system" in body else _marked(prompt.tools)
    if prompt.effort:
        body["output_config"] = {"effort": prompt.effort}
    if prompt.output_schema is not None:
        body.setdefault("output_config", {})["format"] = _format(prompt.output_schema)
    return body


def _marked(content: str | list[Json]) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
    for index in reversed(range(len(blocks))):
        if blocks[index].get("type") not in _UNCACHEABLE:
            blocks[index] = {**blocks[index], "cache_control": {"type": "ephemeral"}}
            break
    return blocks


def _format(schema: Json) -> Json:
    """The API enforces only part of JSON Schema. The SDK moves the rest into descriptions, for the model to read."""
    from anthropic import transform_schema

    try:
        return {"type": "json_schema", "schema": transform_schema(schema)}
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise ModelError(
            'The model cannot be held to this output_schema: give every value in it a "type", "enum" or "anyOf".',
            billable=False,
        ) from None
