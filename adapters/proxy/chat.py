"""OpenAI's Chat Completions API."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from isthmus.adapters.proxy.errors import malformed, unbounded
from isthmus.adapters.proxy.openai_request import OTHER_SERVERS, OpenAIRequest, own_instructions
from isthmus.gateway.json import Json
from isthmus.gateway.models.calls import Report
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.models.openai_dialect import COUNT_PATH, chat_count_request, is_openai
from isthmus.gateway.models.usage import chat_tokens

_LIMITS = ("max_completion_tokens", "max_tokens")


class ChatRequest(OpenAIRequest):
    """A request to `/v1/chat/completions`."""

    path = "/chat/completions"
    refused = ("web_search_options", "audio", "prediction", *OTHER_SERVERS)

    def count_request(self) -> tuple[str, bytes]:
        return COUNT_PATH, msgspec.json.encode(chat_count_request(self.value))

    def read(self, report: Report, event: Json) -> Report:
        for choice in event.get("choices") or ():
            if reason := choice.get("finish_reason"):
                self._finished += 1
                report = replace(report, stop_reason=str(reason), truncated=report.truncated or reason == "length")
        # Some servers report the usage so far with every chunk.
        if event.get("usage") and self._finished >= self.choices:
            return replace(report, tokens=chat_tokens(event["usage"], event.get("service_tier")), final=True)
        return report

    @property
    def _adds_usage(self) -> bool:
        return bool(self.value.get("stream")) and not self._stream_options.get("include_usage")

    def hides(self, event: Json) -> bool:
        return self._adds_usage and bool(event.get("usage")) and not event.get("choices")

    def _inspect(self) -> None:
        self._finished = 0
        self.limit = min(filter(None, map(self._count, _LIMITS)), default=None)
        self.choices = self._count("n") or 1
        if self.choices > 128:
            raise malformed("n", "at most 128")
        self._inspect_tier()
        self._stream_options = self.value.get("stream_options") or {}
        if not isinstance(self._stream_options, dict):
            raise malformed("stream_options", "an object")
        if self.value.get("modalities") not in (None, ["text"]):
            raise unbounded("modalities", "an answer that is not text")
        for tool in self._objects("tools"):
            if tool.get("type", "function") not in ("function", "custom"):
                raise unbounded("tools", f"the server-side tool {str(tool['type'])[:60]!r}")
        for message in self._objects("messages", required=True):
            self._inspect_message(message)

    def _inspect_message(self, message: Json) -> None:
        content = message.get("content")
        if message.get("audio"):
            raise unbounded("messages", "sound")
        if not isinstance(content, str | list | None):
            raise malformed("messages", 'a list of objects whose "content" is text or a list')
        for part in content if isinstance(content, list) else ():
            kind = part.get("type") if isinstance(part, dict) else None
            if kind in ("image_url", "file") and not isinstance(part.get(kind), dict):
                raise malformed(kind, "an object")
            if kind == "image_url":
                self._image(part[kind].get("url"))
            elif kind == "file":
                self._unsized("a file")
            elif kind not in ("text", "refusal"):
                raise unbounded("messages", f"content of the type {str(kind)[:60]!r}")

    def _add_guard_prompt(self, fields: dict[str, Json], text: str) -> None:
        """Within the agent's last system message, since some models' templates take only one."""
        messages, count = self._raw_list("messages"), own_instructions(self.value["messages"])
        if count == 0:
            messages.insert(0, {"role": "system", "content": text})
        else:
            own = self.value["messages"][count - 1]
            content = own.get("content") or ""
            added = [*content, {"type": "text", "text": text}] if isinstance(content, list) else f"{content}\n\n{text}"
            messages[count - 1] = {**own, "content": added}
        fields["messages"] = messages

    def _set_limit(self, fields: dict[str, Json], max_tokens: int, endpoint: Endpoint) -> None:
        names = ["max_tokens"]
        if is_openai(endpoint, self.model):
            names = [name for name in _LIMITS if self.value.get(name)] or ["max_completion_tokens"]
        for name in _LIMITS:
            if name in names:
                fields[name] = max_tokens
            else:
                fields.pop(name, None)

    def _fix_terms(self, fields: dict[str, Json], endpoint: Endpoint) -> None:
        super()._fix_terms(fields, endpoint)
        if self._adds_usage:
            fields["stream_options"] = {**self._stream_options, "include_usage": True}
