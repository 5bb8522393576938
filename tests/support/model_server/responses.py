"""OpenAI's Responses API."""

from itertools import count

from tests.support.model_server import openai_rules, responses_rules
from tests.support.model_server.call import new_id
from tests.support.model_server.checks import fields
from tests.support.model_server.openai_call import OpenAICall

_ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "reasoning", "text", "metadata")


class Responses(OpenAICall):
    api = "responses"

    def admit(self):
        body = self.given = self.read("model", responses_rules.FIELDS)
        effort, limit = body.get("reasoning", {}).get("effort"), body.get("max_output_tokens")
        openai_rules.controls(body, self.model, effort)
        openai_rules.within(limit, "max_output_tokens", 16, self.model.max_output)
        fields(body.get("stream_options", {}), "stream_options", "", "include_obfuscation")
        fields(body.get("text", {}), "text", "", "format verbosity")
        items = responses_rules.items(body, self.server)
        turns = responses_rules.turns(items)
        spec = dict(body.get("text", {}).get("format") or {"type": "text"})
        config = {"effort": effort, "format": openai_rules.output_format(spec.pop("type"), spec, turns, "text.format")}
        prompt = {**body, "system": body.get("instructions"), "messages": turns, "output_config": config}
        return self.accept(prompt | {"tools": responses_rules.tools(body)}, items, limit, limit)

    def begin(self, reply):
        super().begin(reply)
        self.response_id, self.numbers = new_id("resp"), count()
        self.summarises = bool(self.given.get("reasoning", {}).get("summary"))
        items = [self._item(block) for block in self.blocks]
        if self.given.get("store", True) and self.server.remembers:
            self.server.stored_responses[self.response_id] = [*self.request.messages, *items]
            self.server.stored_items |= {item["id"]: item for item in items}
        if "reasoning.encrypted_content" not in self.given.get("include", []):
            items = [{name: value for name, value in item.items() if name != "encrypted_content"} for item in items]
        self.output = items

    def frame(self, event):
        return super().frame({**event, "sequence_number": next(self.numbers)})

    def opening(self):
        response = self._response("in_progress")
        return [{"type": f"response.{kind}", "response": response} for kind in ("created", "in_progress")]

    def steps(self):
        for index, (block, item) in enumerate(zip(self.blocks, self.output, strict=True)):
            at = {"item_id": item["id"], "output_index": index}
            field, name, part_name = self._names(block)
            part = item[field][0] if part_name and item[field] else None
            empty = item | {field: [] if part_name else "", "status": "in_progress"}
            yield {"type": "response.output_item.added", "output_index": index, "item": empty}, 0, None
            key = "arguments" if block.kind == "call" else "refusal" if name == "refusal" else "text"
            if part:
                at[f"{field}_index"] = 0
                yield {"type": f"response.{part_name}.added", **at, "part": part | {key: ""}}, 0, None
            shown = part or block.kind == "call"
            place = at | ({"logprobs": []} if name == "output_text" else {})
            for text, spent in block.deltas:
                yield {"type": f"response.{name}.delta", **place, "delta": text} if shown else None, spent, block
            if self.reply.ending != "whole" and block is self.blocks[-1]:
                return
            if shown:
                yield {"type": f"response.{name}.done", **place, key: block.text}, 0, None
            if part:
                yield {"type": f"response.{part_name}.done", **at, "part": part}, 0, None
            yield {"type": "response.output_item.done", "output_index": index, "item": item}, 0, None

    def closing(self):
        response = self._finished()
        return [{"type": f"response.{response['status']}", "response": response}]

    def overload(self):
        error = {"code": "server_error", "message": "Overloaded"}
        failed = self._response("failed") | {"error": error}
        return [{"type": "error", **error, "param": None}, {"type": "response.failed", "response": failed}]

    def whole(self):
        return self._response("queued") if self.given.get("background") else self._finished()

    def _names(self, block):
        """The item's field that fills up, and the names in the events of its deltas and of its part."""
        if block.kind == "call":
            return "arguments", "function_call_arguments", None
        if block.kind == "thinking":
            return "summary", "reasoning_summary_text", "reasoning_summary_part"
        return "content", "refusal" if self.refusing else "output_text", "content_part"

    def _item(self, block):
        status, text = "incomplete" if block.cut else "completed", block.text
        if block.kind == "thinking":
            summary = [{"type": "summary_text", "text": text}] if self.summarises else []
            sealed = responses_rules.seal(text)
            return {"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": sealed}
        if block.kind == "call":
            call = {"call_id": new_id("call"), "name": block.name, "arguments": text}
            return {"type": "function_call", "id": new_id("fc"), "status": status, **call}
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        content = [{"type": "refusal", "refusal": text} if self.refusing else part]
        return {"type": "message", "id": new_id("msg"), "status": status, "role": "assistant", "content": content}

    def _finished(self):
        reason = (
            "content_filter" if self.filtered else "max_output_tokens" if self.stop_reason == "max_tokens" else None
        )
        return self._response("incomplete" if reason else "completed") | {
            "output": self.output,
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": self.usage("input_tokens", "output_tokens") if self.server.reports_usage else None,
            "service_tier": self.tier,
        }

    def _response(self, status):
        """Until the end, `service_tier` is the one asked for, which need not be the one billed."""
        return {
            "id": self.response_id,
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.request.model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "service_tier": self.given.get("service_tier", "auto"),
            "tools": self.request.tools,
            "tool_choice": self.given.get("tool_choice", "auto"),
            "parallel_tool_calls": self.given.get("parallel_tool_calls", True),
            **{name: self.given.get(name) for name in _ECHOED},
        }


class InputTokens(Responses):
    """The free count of a request's prompt."""

    def admit(self):
        self.counting = True
        counted = "input instructions conversation previous_response_id tools tool_choice parallel_tool_calls"
        fields(self.body, "request", "model", f"{counted} reasoning text truncation personality")
        return super().admit()

    def count(self):
        return {"object": "response.input_tokens", "input_tokens": self.chain[-1].tokens}
