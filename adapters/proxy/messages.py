"""Anthropic's Messages API."""

from __future__ import annotations

import re

import msgspec
from msgspec.structs import replace

from isthmus.adapters.proxy.errors import malformed, unbounded
from isthmus.adapters.proxy.request import BUILT_IN_TOOL, ApiRequest, blocks_in
from isthmus.gateway.json import Json
from isthmus.gateway.models.bounds import text_bound
from isthmus.gateway.models.calls import CallRequest, Report
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.models.usage import messages_tokens

_RUN_BY_THE_AGENT = re.compile(r"(bash|text_editor|computer|computer_toolset|browser_toolset|memory)_\d{8}")
_LEAST_THINKING = 1024
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "context_management")


class MessagesRequest(ApiRequest):
    """A request to `/v1/messages`."""

    vendor = "anthropic"
    path = "/v1/messages"
    refused = ("container", "mcp_servers", "thread", "fallbacks", "compaction", "resumption")
    _usage: Json = None
    """As `message_start` gave it."""

    def count_request(self) -> tuple[str, bytes]:
        counted = {name: value for name, value in self._fields.items() if name in _COUNTED}
        return CountRequest.path, msgspec.json.encode(counted)

    def read(self, report: Report, event: Json) -> Report:
        if event.get("type") == "message_start":
            self._usage = event["message"]["usage"]
            return replace(report, tokens=messages_tokens(self._usage))
        stop_reason = event.get("delta", event).get("stop_reason")
        report = replace(report, stop_reason=stop_reason, truncated=stop_reason == "max_tokens")
        if stop_reason and event.get("usage") and event["usage"].get("output_tokens") is not None:
            usage = {
                **(self._usage or {}),
                **{name: count for name, count in event["usage"].items() if count is not None},
            }
            return replace(report, tokens=messages_tokens(usage), final=True)
        return report

    def _inspect(self) -> None:
        self._inspect_limit()
        if not isinstance(self.value.get("system"), str | None):
            self._objects("system")
        tools = self._objects("tools")
        for tool in tools:
            self._inspect_tool(tool)
        self.fast = self.value.get("speed") == "fast"
        # Each reference brings a deferred tool's definition into the prompt once more.
        references = 0
        for block in blocks_in([self._objects("messages", required=True), self.value.get("system"), tools]):
            self._inspect_block(block)
            references += block.get("type") == "tool_reference"
        if references:
            sizes = (text_bound(msgspec.json.encode(tool).decode()) for tool in tools)
            self.allowance += references * max(sizes, default=0)
        for block in blocks_in([self.value.get("cache_control"), self.value.get("context_management")]):
            self._inspect_block(block)
            if str(block.get("type")).startswith("compact"):
                raise unbounded("context_management", "compaction")

    def _inspect_limit(self) -> None:
        self.limit = self._count("max_tokens")
        if self.limit is None:
            raise malformed("max_tokens", "a whole number above zero")
        if self._thinking_budget:
            self.min_tokens = _LEAST_THINKING * 5 // 4

    def _inspect_tool(self, tool: Json) -> None:
        kind = tool.get("type") if isinstance(tool, dict) else None
        if kind not in (None, "custom"):
            if not _RUN_BY_THE_AGENT.fullmatch(str(kind)):
                raise unbounded("tools", f"the server-side tool {str(kind)[:60]!r}")
            self.allowance += BUILT_IN_TOOL

    def _inspect_block(self, block: Json) -> None:
        kind, source = block.get("type"), block.get("source")
        self.hour_cache = self.hour_cache or block.get("ttl") == "1h"
        if kind == "tool_definition":
            self._inspect_tool(block.get("definition"))
        elif kind == "container_upload":
            raise unbounded("messages", "a container_upload")
        elif kind in ("image", "document") and isinstance(source, dict):
            if kind == "document" and source.get("type") == "url":
                self._unsized("a document by URL", countable=False)
            elif source.get("type") not in ("text", "content"):
                self._unsized("an image or a PDF")

    @property
    def _thinking_budget(self) -> int | None:
        thinking = self.value.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        return budget if type(budget) is int else None

    def _add_guard_prompt(self, fields: dict[str, Json], text: str) -> None:
        system = self.value.get("system")
        if isinstance(system, list):
            fields["system"] = [*self._raw_list("system"), {"type": "text", "text": text}]
        else:
            fields["system"] = f"{system}\n\n{text}" if system else text

    def _set_limit(self, fields: dict[str, Json], max_tokens: int, endpoint: Endpoint) -> None:
        fields["max_tokens"] = max_tokens
        if max_tokens != self.limit and (self._thinking_budget or 0) >= max_tokens:
            budget = max(_LEAST_THINKING, max_tokens * 3 // 4)
            fields["thinking"] = {**self.value["thinking"], "budget_tokens": budget}


class CountRequest(MessagesRequest):
    """A request to `/v1/messages/count_tokens`, which is free."""

    path = "/v1/messages/count_tokens"

    def call_request(self, endpoint: Endpoint, default_limit: int) -> CallRequest:
        return replace(super().call_request(endpoint, default_limit), free=True, countable=False)

    def _inspect_limit(self) -> None:
        return

    def _set_limit(self, fields: dict[str, Json], max_tokens: int, endpoint: Endpoint) -> None:
        return
