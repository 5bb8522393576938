"""Puts a reply together from stream events, at a constant cost for each, which the SDK's own helper does not."""

from __future__ import annotations

from collections import defaultdict

import msgspec

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Listener, ModelError, Reply, Tokens
from isthmus.gateway.models.usage import messages_tokens

_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed")
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)


class Assembly:
    """A reply while its events are arriving."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._usage: dict[str, Json] = {}
        self._stop_reason: str | None = None
        self._category: str | None = None
        self._tokens: Tokens | None = None
        """The usage reported so far."""

    @property
    def finished(self) -> bool:
        return self._stop_reason is not None

    def add(self, event: Json) -> None:
        try:
            text = self._apply(event)
        except _MALFORMED:
            raise unreadable() from None
        if text:
            self._listener.text(text)
        elif event["type"] == "message_start" and self._tokens:
            self._listener.started(self._tokens)

    def reply(self) -> Reply:
        if self._stop_reason is None or self._tokens is None:
            raise ModelError("The model's answer was cut off before its end.", billable=True, retryable=True)
        indexes = sorted(self._blocks)
        if indexes and self._stop_reason in _CUT_SHORT and self._blocks[indexes[-1]]["type"] == "tool_use":
            indexes.pop()
        try:
            content = [block for block in map(self._block, indexes) if _can_go_back(block)]
        except _MALFORMED:
            raise unreadable() from None
        return Reply(content, self._stop_reason, self._tokens, self._category)

    def _apply(self, event: Json) -> str | None:
        """Returns the answer's new text, if the event has any."""
        match event["type"]:
            case "content_block_delta":
                delta, index = event["delta"], event["index"]
                if field := _FIELDS.get(delta["type"]):
                    piece = msgspec.convert(delta[field], str)
                    self._pieces[index][field].append(piece)
                    return piece if field == "text" else None
                if delta["type"] == "citations_delta":
                    self._blocks[index].setdefault("citations", []).append(delta["citation"])
            case "content_block_start":
                block = {key: value for key, value in event["content_block"].items() if value is not None}
                index = int(event["index"])
                self._blocks[index], self._pieces[index] = block, defaultdict(list)
                return msgspec.convert(block["text"], str) if block["type"] == "text" else None
            case "message_start":
                self._report(event["message"]["usage"])
            case "message_delta":
                # Indexed, because an answer without its final count would be settled as nearly free.
                self._report({**event["usage"], "output_tokens": int(event["usage"]["output_tokens"])})
                self._stop_reason = event["delta"].get("stop_reason")
                self._category = (event["delta"].get("stop_details") or {}).get("category")
        return None

    def _report(self, usage: Json) -> None:
        self._usage.update((key, value) for key, value in usage.items() if value is not None)
        self._tokens = messages_tokens(self._usage)

    def _block(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for field, pieces in self._pieces[index].items():
            whole = "".join(pieces)
            if field != "partial_json":
                block[field] = block.get(field, "") + whole
            elif whole.strip():
                block["input"] = msgspec.json.decode(whole, type=dict)
        return block


def unreadable() -> ModelError:
    return ModelError("The model's answer is not in the form of the Messages API.", billable=True, retryable=True)


def _can_go_back(block: Json) -> bool:
    """The API can produce blank text and, when cut short, unsigned thinking, but accepts neither."""
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))
