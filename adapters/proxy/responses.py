"""OpenAI's Responses API."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from isthmus.adapters.proxy.errors import malformed, unbounded
from isthmus.adapters.proxy.openai_request import OTHER_SERVERS, OpenAIRequest, own_instructions
from isthmus.adapters.proxy.request import BUILT_IN_TOOL, blocks_in
from isthmus.gateway.json import Json
from isthmus.gateway.models.calls import Report
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.models.openai_dialect import COUNT_PATH
from isthmus.gateway.models.usage import responses_tokens

_LEAST_OUTPUT = 16
_RUN_BY_THE_AGENT = ("computer", "computer_use_preview", "local_shell", "apply_patch")
_COUNTED = ("model", "input", "instructions", "tools", "tool_choice", "text", "reasoning", "truncation")
_STORED = ("previous_response_id", "conversation")


class ResponsesRequest(OpenAIRequest):
    """A request to `/v1/responses`."""

    path = "/responses"
    history = "input"
    refused = ("background", "prompt", "context_management", "multi_agent", *OTHER_SERVERS)

    def count_request(self) -> tuple[str, bytes]:
        counted = {name: value for name, value in self._fields.items() if name in (*_COUNTED, *_STORED)}
        return COUNT_PATH, msgspec.json.encode(counted)

    def read(self, report: Report, event: Json) -> Report:
        response = event.get("response", event)
        if (status := response.get("status")) not in ("completed", "incomplete", "failed"):
            return report
        truncated = (response.get("incomplete_details") or {}).get("reason") == "max_output_tokens"
        report = replace(report, stop_reason=status, truncated=truncated)
        if response.get("usage"):
            return replace(report, tokens=responses_tokens(response["usage"], response.get("service_tier")), final=True)
        return report

    def _inspect(self) -> None:
        self.limit, self.min_tokens = self._count("max_output_tokens"), _LEAST_OUTPUT
        self._inspect_tier()
        if not isinstance(self.value.get("instructions"), str | None):
            raise malformed("instructions", "text")
        if self.value.get("conversation"):
            self._unsized("a stored conversation", countable=False)
        if self.value.get("previous_response_id"):
            self._unsized("previous_response_id")
        self._inspect_tools(self._objects("tools"))
        for item in self._items:
            if item.get("type") == "item_reference" or not (item.get("type") or item.get("role")):
                self._unsized("an item_reference")
        for block in blocks_in(self._items):
            self._inspect_block(block)

    @property
    def _items(self) -> list[Json]:
        return [] if isinstance(self.value.get("input"), str) else self._objects("input")

    def _inspect_tools(self, tools: Json) -> None:
        for tool in tools if isinstance(tools, list) else ():
            kind = tool.get("type") if isinstance(tool, dict) else None
            if kind == "namespace":
                self._inspect_tools(tool.get("tools"))
            elif kind not in ("function", "custom"):
                if not _run_by_the_agent(tool):
                    raise unbounded("tools", f"the server-side tool {str(kind)[:60]!r}")
                self.allowance += BUILT_IN_TOOL

    def _inspect_block(self, block: Json) -> None:
        kind = block.get("type")
        if kind in ("additional_tools", "tool_search_output"):
            self._inspect_tools(block.get("tools"))
        elif kind in ("compaction_trigger", "input_audio", "input_video"):
            raise unbounded("input", f"input of the type {kind!r}")
        elif kind == "input_file" and block.get("file_url"):
            self._unsized("a file by URL", countable=False)
        elif kind in ("input_file", "image_generation_call"):
            self._unsized("a file")
        elif kind in ("input_image", "computer_screenshot"):
            self._image(block.get("image_url"))
        elif kind in ("reasoning", "compaction") and not block.get("encrypted_content"):
            self._unsized("stored reasoning")

    def _add_guard_prompt(self, fields: dict[str, Json], text: str) -> None:
        if count := own_instructions(self._items):
            items = self._raw_list("input")
            items.insert(count, {"role": self._items[count - 1]["role"], "content": text})
            fields["input"] = items
        else:
            own = self.value.get("instructions")
            fields["instructions"] = f"{own}\n\n{text}" if own else text

    def _set_limit(self, fields: dict[str, Json], max_tokens: int, endpoint: Endpoint) -> None:
        fields["max_output_tokens"] = max_tokens


def _run_by_the_agent(tool: Json) -> bool:
    match tool:
        case {"type": "shell", "environment": {"type": place}}:
            return bool(place == "local")
        case {"type": "shell"} | {"type": "tool_search", "execution": "client"}:
            return True
        case {"type": kind}:
            return kind in _RUN_BY_THE_AGENT
    return False
