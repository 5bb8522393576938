"""OpenAI's Chat Completions API."""

import json
import re

from tests.support.model_server import openai_rules as rules
from tests.support.model_server.call import new_id
from tests.support.model_server.checks import fields, need
from tests.support.model_server.openai_call import OpenAICall

FIELDS = (
    "messages model audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens "
    "max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key "
    "prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier "
    "stop store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity "
    "web_search_options"
)
# For each role: its required fields, its optional ones and its kinds of part.
_ROLES = {
    "system": ("content", "name", "text"),
    "developer": ("content", "name", "text"),
    "user": ("content", "name", "text image_url input_audio file"),
    "assistant": ("", "content name audio function_call refusal tool_calls annotations", "text refusal"),
    "tool": ("content tool_call_id", "name", "text"),
    "function": ("content name", "", "text"),
}
_FINISH = {"end_turn": "stop", "stop_sequence": "stop", "pause_turn": "stop", "refusal": "stop"}
_FINISH |= {"tool_use": "tool_calls", "max_tokens": "length", "model_context_window_exceeded": "length"}
_DONE = "[DONE]"


class Chat(OpenAICall):
    api = "chat"

    def admit(self):
        body = self.read("model messages", FIELDS)
        rules.controls(body, self.model, body.get("reasoning_effort"))
        options = body.get("stream_options", {})
        fields(options, "stream_options", "", "include_usage include_obfuscation")
        self.streams_usage = options.get("include_usage") and self.server.reports_usage
        self.choices = body.get("n", 1)
        rules.within(self.choices, "n", 1, 128)
        rules.supported(self.model.takes_n or "n" not in body, "n")
        turns = _turns(body["messages"], self.model.compatible)
        form = body.get("response_format", {"type": "text"})
        config = {
            "effort": body.get("reasoning_effort"),
            "format": rules.output_format(form["type"], form.get("json_schema"), turns, "response_format"),
        }
        prompt = {**body, "messages": turns, "system": None, "tools": _tools(body), "output_config": config}
        return self.accept(prompt, body["messages"], *self._limits(body))

    def _limits(self, body):
        old, new = body.get("max_tokens"), body.get("max_completion_tokens")
        rules.within(old, "max_tokens", 1, self.model.max_output)
        if self.model.compatible:
            return old or new, old
        rules.within(new, "max_completion_tokens", 1, self.model.max_output)
        rules.supported(not (old and self.model.reasons), "max_tokens", "is not supported; use 'max_completion_tokens'")
        rules.supported(not (old and new), "max_tokens", "cannot be set with 'max_completion_tokens'")
        return old or new, old or new

    def begin(self, reply):
        super().begin(reply)
        self.head = {"id": new_id("chatcmpl"), "created": self.created, "model": self.request.model}
        self.head |= {"service_tier": self.tier} if self.tier else {}
        self.finish = "content_filter" if self.filtered else _FINISH.get(self.stop_reason, self.stop_reason)
        # OpenAI hides its reasoning here; compatible servers show it.
        self.field = {
            "text": "refusal" if self.refusing else "content",
            "thinking": "reasoning_content" if self.model.compatible else None,
        }

    def frame(self, event):
        return f"data: {event if event is _DONE else json.dumps(event)}\n\n".encode()

    def opening(self):
        return [self._chunk(n, {"role": "assistant", "content": ""}) for n in range(self.choices)]

    def steps(self):
        for n in range(self.choices):
            calls = 0
            for block in self.blocks:
                if block.kind == "call":
                    yield self._chunk(n, {"tool_calls": [{"index": calls, **_call(block.name, "")}]}), 0, None
                    for text, spent in block.deltas:
                        delta = {"tool_calls": [{"index": calls, "function": {"arguments": text}}]}
                        yield self._chunk(n, delta), spent, block
                    calls += 1
                else:
                    field = self.field[block.kind]
                    for text, spent in block.deltas:
                        yield self._chunk(n, {field: text}) if field else None, spent, block

    def closing(self):
        chunks = [self._chunk(n, {}, self.finish) for n in range(self.choices)]
        if self.streams_usage:
            chunks.append(chunks[0] | {"choices": [], "usage": self.usage("prompt_tokens", "completion_tokens")})
        return [*chunks, _DONE]

    def overload(self):
        return [{"error": {"message": "Overloaded", "type": "server_error", "param": None, "code": None}}]

    def whole(self):
        choices = [
            {"index": n, "message": self._message(), "logprobs": None, "finish_reason": self.finish}
            for n in range(self.choices)
        ]
        usage = {"usage": self.usage("prompt_tokens", "completion_tokens")} if self.server.reports_usage else {}
        return {**self.head, "object": "chat.completion", "choices": choices, **usage}

    def _message(self):
        calls = [_call(block.name, block.text) for block in self.blocks if block.kind == "call"]
        message = {"role": "assistant", "content": None if calls or self.refusing else "", "refusal": None}
        message |= {self.field[block.kind]: block.text for block in self.blocks if self.field.get(block.kind)}
        return message | ({"tool_calls": calls} if calls else {})

    def _chunk(self, index, delta, finish=None):
        choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": finish}
        chunk = {**self.head, "object": "chat.completion.chunk", "choices": [choice]}
        if self.streams_usage:
            chunk["usage"] = None
        return chunk


def _call(name, arguments):
    return {"id": new_id("call"), "type": "function", "function": {"name": name, "arguments": arguments}}


def _tools(body):
    tools = []
    for number, tool in enumerate(body.get("tools", [])):
        where = f"tools[{number}]"
        need(tool["type"] in ("function", "custom"), f"{where}.type: must be function or custom", param=where)
        fields(tool, where, f"type {tool['type']}")
        if tool["type"] == "function":
            fields(tool["function"], f"{where}.function", "name", "description parameters strict")
        tools.append(rules.function(tool[tool["type"]], where))
    need(len(tools) <= 128, "tools: at most 128 are allowed", param="tools")
    for name in ("tool_choice", "parallel_tool_calls"):
        need(tools or name not in body, f"'{name}' is only allowed when 'tools' are specified.", param=name)
    choice = body.get("tool_choice", "auto")
    rules.choice(choice, choice[choice["type"]].get("name") if isinstance(choice, dict) else None, tools)
    return tools + [rules.function(spec, "functions") for spec in body.get("functions", [])]


def _turns(messages, compatible):
    need(isinstance(messages, list) and messages, "messages: at least one is required", param="messages")
    turns, waiting = [], []
    unanswered = "An assistant message with 'tool_calls' must be followed by a tool message for each 'tool_call_id'."
    for number, message in enumerate(messages):
        where, role = f"messages[{number}]", message["role"]
        need(role in _ROLES, f"{where}.role: must be one of {', '.join(_ROLES)}", code="invalid_value", param=where)
        required, optional, kinds = _ROLES[role]
        fields(message, where, f"role {required}", " ".join(message) if compatible else optional)
        calls = message.get("tool_calls")
        need(calls != [], f"{where}.tool_calls: must not be empty", code="empty_array", param=where)
        silent = message.get("content") is None and (calls or message.get("function_call") or message.get("refusal"))
        blocks = [] if silent else rules.content(message.get("content"), kinds, where)
        if role == "tool":
            call_id = message["tool_call_id"]
            need(call_id in waiting, f"{where}: a tool message must answer a preceding 'tool_calls'", param=where)
            waiting.remove(call_id)
            rules.add_result(turns, call_id, blocks)
            continue
        need(not waiting, unanswered, param=where)
        if "name" in message:
            need(
                re.fullmatch(r"[^\s<|\\/>]+", message["name"]), f"{where}.name: has a forbidden character", param=where
            )
        for call in calls or []:
            fields(call, f"{where}.tool_calls", f"id type {call['type']}", "index")
            spec = call[call["type"]]
            blocks.append(rules.call(call["id"], spec["name"], spec.get("arguments", spec.get("input")), where))
            waiting.append(call["id"])
        turns.append({"role": {"developer": "system", "function": "user"}.get(role, role), "content": blocks})
    need(not waiting, unanswered, param="messages")
    return turns
