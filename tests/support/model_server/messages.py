"""Anthropic's Messages API."""

import json

from tests.support.model_server.billing import DATED, MODELS
from tests.support.model_server.call import Call, new_id
from tests.support.model_server.checks import need
from tests.support.model_server.messages_rules import AFTER_THINKING, check, sign
from tests.support.model_server.replies import play
from tests.support.model_server.request import Request
from tests.support.model_server.tokenizer import canonical

VERSIONS = ("2023-06-01", "2026-10-21")
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_DELTAS = {
    "thinking": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class Messages(Call):
    api = "messages"
    percent = 100

    @property
    def counting(self):
        return self.http.path.endswith("count_tokens")

    @property
    def betas(self):
        return [name.strip() for line in self.http.headers.getall("anthropic-beta", ()) for name in line.split(",")]

    def authorize(self):
        keys = {self.http.headers.get("x-api-key"), self.bearer}
        need(keys - {None} == {self.server.key}, "invalid API key", 401)

    def unwrap(self):
        """The body as Anthropic's own API would get it."""
        need(self.http.headers.get("anthropic-version") in VERSIONS, "anthropic-version: a known version is required")
        return self.body

    def resolve(self, model_id):
        return DATED.get(model_id, model_id)

    def admit(self):
        body = self.prompt = self.unwrap()
        need("model" in body, "request.model: field required")
        model, server = self.resolve(body["model"]), self.server
        need(model in MODELS, f"model: {body['model']}", 404)
        options = {"counting": self.counting, "alternating": server.alternating}
        self.chain = check(body, model, self.betas, server.paused, **options)
        self.request = Request(self, body, model=model, messages=body["messages"], max_tokens=body.get("max_tokens"))
        return self.request

    def count(self):
        percent = (97, 98, 102, 103)[int(self.chain[-1].digest[0], 16) % 4]
        return {"input_tokens": self.chain[-1].tokens * percent // 100}

    def models(self):
        facts = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
        data = [{"id": name, "display_name": name, **facts} for name in MODELS]
        return {"data": data, "has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]}

    def error(self, fail):
        error = {"type": _ERROR_TYPES.get(fail.status, "api_error"), "message": fail.message}
        if fail.code:
            error["details"] = {"error_code": fail.code}
        return self.json({"type": "error", "error": error, "request_id": self.id}, fail.status, fail.retry_after)

    def begin(self, reply):
        self.reply, body = reply, self.prompt
        self.blocks, self.stop_reason = play(reply, self.request.max_tokens)
        if self.stop_reason == "pause_turn":
            text = "".join(block.text for block in self.blocks if block.kind == "text")
            self.server.paused.add(canonical({"type": "text", "text": text}))
        self.omitted = body.get("thinking", {}).get("display") == "omitted"
        usage = self.request.usage = self.server.cache.use(self.request.model, body, self.chain)
        usage.us_only = not self.cloud and (self.server.us_only or body.get("inference_geo") == "us")
        usage.percent = self.percent * (2 if body.get("speed") == "fast" else 1)

    def opening(self):
        message = self._message([], {"stop_reason": None}, 1)
        return [{"type": "message_start", "message": message}, {"type": "ping"}]

    def steps(self):
        for index, block in enumerate(self.blocks):
            kind, field = _DELTAS[block.kind]
            yield {"type": "content_block_start", "index": index, "content_block": self._empty(block)}, 0, None
            for text, spent in block.deltas:
                hidden = self.omitted and block.kind == "thinking"
                yield None if hidden else _delta(index, kind, field, text), spent, block
            if block.kind == "thinking" and not block.cut:
                yield _delta(index, "signature_delta", "signature", self._thought(block)["signature"]), 0, block
            if self.reply.ending == "whole" or block is not self.blocks[-1]:
                yield {"type": "content_block_stop", "index": index}, 0, None

    def closing(self):
        usage = {"usage": {"output_tokens": self.request.usage.output}} if self.server.reports_usage else {}
        return [{"type": "message_delta", "delta": self._stop(), **usage}, {"type": "message_stop"}]

    def overload(self):
        return [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]

    def whole(self):
        return self._message([self._full(block) for block in self.blocks], self._stop(), self.request.usage.output)

    def _stop(self):
        details = {"type": "refusal", "category": self.reply.category} if self.stop_reason == "refusal" else None
        return {"stop_reason": self.stop_reason, "stop_sequence": None, "stop_details": details}

    def _message(self, content, stop, output):
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": self.request.model}
        usage = {"usage": self._usage(output)} if self.server.reports_usage else {}
        return {**message, "content": content, **stop, **usage}

    def _usage(self, output):
        usage = self.request.usage
        return {
            "input_tokens": usage.input,
            "output_tokens": output,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.cache_write,
                "ephemeral_1h_input_tokens": usage.cache_write_1h,
            },
            **({} if self.cloud else {"inference_geo": "us" if usage.us_only else "global"}),
            **({"speed": self.prompt["speed"]} if self.prompt.get("speed") else {}),
        }

    def _empty(self, block):
        if block.kind == "thinking":
            return {"type": "thinking", "thinking": "", "signature": ""}
        if block.kind == "text":
            return {"type": "text", "text": "", "citations": None}
        call = new_id("toolu" if self.reply.thinking is None else AFTER_THINKING)
        return {"type": "tool_use", "id": call, "name": block.name, "input": {}}

    def _full(self, block):
        if block.kind == "call":
            return self._empty(block) | {"input": {} if block.cut else json.loads(block.text)}
        return self._empty(block) | (self._thought(block) if block.kind == "thinking" else {"text": block.text})

    def _thought(self, block):
        shown = "" if self.omitted else block.text
        return {"thinking": shown, "signature": "" if block.cut else sign(shown, self.chain[-1].digest)}


def _delta(index, kind, field, value):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: value}}
