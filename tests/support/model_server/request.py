"""A call as a test sees it, alike on every API."""

import threading

from tests.support.model_server.billing import Usage
from tests.support.model_server.tokenizer import blocks_of, text_of


class Request:
    """`body`, `raw`, `messages` and `tools` are as sent. The rest is read from `prompt`, the call in Messages' shape.

    `model` is the maker's own name, and `model_id` what the client asked for. On Responses, `messages` has the input
    items, stored ones included.
    """

    def __init__(self, call, prompt, *, model, messages, max_tokens):
        self.id, self.api, self.cloud = call.id, call.api, call.cloud
        self.body, self.raw, self.headers, self.path = call.body, call.raw, call.http.headers, call.http.path_qs
        self.model, self.model_id, self.stream = model, prompt["model"], prompt.get("stream") is True
        self.messages, self.max_tokens = messages, max_tokens
        asides = [message["content"] for message in prompt["messages"] if message["role"] == "system"]
        self.system = "\n".join(filter(None, map(text_of, [prompt.get("system"), *asides])))
        self._turns = [message["content"] for message in prompt["messages"] if message["role"] != "system"]
        self.tools = self.body.get("tools") or []
        self.tool_names = [tool.get("name") or tool["type"] for tool in prompt.get("tools", [])]
        self.effort = prompt.get("output_config", {}).get("effort")
        self.output_schema = (prompt.get("output_config", {}).get("format") or {}).get("schema")
        self.usage = Usage()
        self.abandoned = False
        self.done = threading.Event()

    @property
    def billed(self):
        return self.usage.cost(self.model)

    @property
    def texts(self):
        """The text of each turn. System messages are no turn, and the results of one round of calls are one."""
        return [text_of(content) for content in self._turns]

    @property
    def last_text(self):
        return text_of(self._last)

    @property
    def tool_result_blocks(self):
        """Of the last turn."""
        return [block for block in self._last if block["type"] == "tool_result"]

    @property
    def tool_results(self):
        """The text of each tool result in the last turn."""
        return [text_of(block.get("content")) for block in self.tool_result_blocks]

    @property
    def _last(self):
        return blocks_of(self._turns[-1]) if self._turns else []
