"""Where OpenAI's own API and the servers that imitate it differ, as far as it decides what a call can cost."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

import msgspec

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Endpoint

COUNT_PATH = "/responses/input_tokens"

_OWN_MODEL = re.compile(r"gpt-(?!oss)|chatgpt|o\d|ft:|codex")
_OWN_HOSTS = (".openai.com", ".azure.com")


def is_openai(endpoint: Endpoint, model: str) -> bool:
    """OpenAI refuses `max_tokens` for its newer models. Other servers may ignore `max_completion_tokens`."""
    if endpoint.base_url is None or _OWN_MODEL.match(model):
        return True
    return (urlsplit(endpoint.base_url).hostname or "").endswith(_OWN_HOSTS)


def chat_count_request(body: Json) -> Json:
    """Chat Completions has no count, so Responses is asked for that of its JSON as text, which is a little more."""
    texts: list[Json] = [{key: value for key, value in body.items() if key != "messages"}]
    media: list[Json] = []
    for message in body["messages"]:
        if isinstance(content := message.get("content"), list):
            media += _media(content)
            content = [part for part in content if part.get("type") not in ("image_url", "file")]
        texts.append({**message, "content": content})
    text = {"type": "input_text", "text": msgspec.json.encode(texts).decode()}
    return {"model": body["model"], "input": [{"role": "user", "content": [text, *media]}]}


def _media(parts: list[Json]) -> Iterator[Json]:
    for part in parts:
        if part.get("type") == "image_url":
            image = part["image_url"]
            yield {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail") or "auto"}
        elif part.get("type") == "file":
            yield {"type": "input_file", **part["file"]}
