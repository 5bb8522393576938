"""Puts a reply together from the chunks of a Chat Completions stream."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Listener, ModelError, Reply, Tokens
from isthmus.gateway.models.usage import chat_tokens
from isthmus.gateway.tasks.parts import new_id

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


@dataclass
class _ToolCall:
    """One call while its pieces are arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def block(self) -> Json:
        """Arguments that are not JSON stay text, so that the model is told of its mistake."""
        arguments: Json = "".join(self.arguments).strip() or "{}"
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            arguments = msgspec.json.decode(arguments)
        return {"type": "tool_use", "id": self.id or f"call_{new_id()[-12:]}", "name": self.name, "input": arguments}


class Assembly:
    """A reply while its chunks are arriving."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._text: list[str] = []
        self._calls: dict[int, list[_ToolCall]] = defaultdict(list)
        self._finish_reason: str | None = None
        self._refused = False
        self._tokens: Tokens | None = None

    @property
    def finished(self) -> bool:
        return self._finish_reason is not None

    def add(self, chunk: Json) -> None:
        try:
            text = self._apply(chunk)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise unreadable() from None
        if text:
            self._text.append(text)
            self._listener.text(text)

    def reply(self) -> Reply:
        if self._finish_reason is None:
            raise ModelError("The model's answer was cut off before its end.", billable=True, retryable=True)
        reason = "refusal" if self._refused else _STOP_REASONS.get(self._finish_reason, self._finish_reason)
        content = [{"type": "text", "text": text}] if (text := "".join(self._text)).strip() else []
        if self._calls and reason == "end_turn":
            content += [call.block() for calls in self._calls.values() for call in calls]
            reason = "tool_use"
        return Reply(content, reason, self._tokens or Tokens(), reported=self._tokens is not None)

    def _apply(self, chunk: Json) -> str:
        """Returns the answer's new text."""
        text = ""
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            text += delta.get("content") or delta.get("refusal") or ""
            self._refused = self._refused or bool(delta.get("refusal"))
            for piece in delta.get("tool_calls") or ():
                self._extend_call(piece)
            self._finish_reason = msgspec.convert(choice.get("finish_reason") or self._finish_reason, str | None)
        if self.finished and chunk.get("usage"):
            with suppress(ValueError):
                self._tokens = chat_tokens(chunk["usage"])
        return text

    def _extend_call(self, piece: Json) -> None:
        """Some servers give every call the same index, and tell them apart by id."""
        calls, function = self._calls[piece.get("index") or 0], piece.get("function") or {}
        if not calls or piece.get("id") not in (None, "", calls[-1].id):
            calls.append(_ToolCall(str(piece.get("id") or "")))
        calls[-1].name = str(function.get("name") or calls[-1].name)
        calls[-1].arguments.append(msgspec.convert(function.get("arguments") or "", str))


def unreadable() -> ModelError:
    return ModelError("The model's answer is not in the form of Chat Completions.", billable=True, retryable=True)
