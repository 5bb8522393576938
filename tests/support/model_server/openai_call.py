"""What Chat Completions and Responses share: the key, models, tiers, usage and errors."""

import time

from tests.support.model_server.billing import OPENAI_MODELS, TIERS
from tests.support.model_server.call import Call
from tests.support.model_server.checks import fields, need
from tests.support.model_server.replies import SPEND_LIMIT, Fail, play
from tests.support.model_server.request import Request
from tests.support.model_server.tokenizer import prefixes

TOOL_PREAMBLE = 20


class OpenAICall(Call):
    id_header = "x-request-id"

    def authorize(self):
        need(self.bearer == self.server.key, "Incorrect API key provided.", 401, "invalid_api_key")

    def read(self, required, optional):
        """The body without its nulls, which mean the same as leaving a field out."""
        name = self.body.get("model")
        need(name, "request.model: field required", param="model")
        need(name in OPENAI_MODELS, f"The model `{name}` does not exist.", 404, "model_not_found", "model")
        self.model = OPENAI_MODELS[name]
        fields(self.body, "request", required, " ".join(self.body) if self.model.compatible else optional)
        return {field: value for field, value in self.body.items() if value is not None}

    def accept(self, prompt, messages, max_tokens, limit):
        """`limit` is the one that the model obeys, which need not be the one that was sent."""
        self.limit, self.chain = limit or self.model.max_output, prefixes(prompt, TOOL_PREAMBLE)
        size, window = self.chain[-1].tokens, self.model.window
        need(size <= window, f"The maximum context length is {window} tokens.", code="context_length_exceeded")
        asked = self.body.get("service_tier") or "auto"
        self.tier = None if self.model.compatible else self.server.service_tier if asked == "auto" else asked
        need(self.tier in (None, *TIERS), "service_tier: unknown", param="service_tier")
        self.request = Request(self, prompt, model=prompt["model"], messages=messages, max_tokens=max_tokens)
        return self.request

    def begin(self, reply):
        self.reply, self.created = reply, int(time.time())
        self.blocks, self.stop_reason = play(reply, self.limit)
        self.refusing = self.stop_reason == "refusal" and any(block.kind == "text" for block in self.blocks)
        self.filtered = self.stop_reason == "refusal" and not self.refusing
        self.request.usage = self.server.automatic_cache.use(self.request.model, self.chain)
        self.request.usage.percent = TIERS.get(self.tier, 100)

    def usage(self, prompt, output):
        """Under the two names that this API has for input and output."""
        usage = self.request.usage
        counts = {prompt: usage.prompt, output: usage.output, "total_tokens": usage.prompt + usage.output}
        if self.model.compatible and self.api == "chat":
            return counts
        return counts | {
            f"{prompt}_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            f"{output}_details": {"reasoning_tokens": usage.reasoning},
        }

    def models(self):
        data = [{"id": name, "object": "model", "created": 1767225600, "owned_by": "system"} for name in OPENAI_MODELS]
        return {"object": "list", "data": data}

    def refuse(self, rejection):
        return self.error(Fail(rejection.status, str(rejection), code=rejection.code), rejection.param)

    def error(self, fail, param=None):
        kind, code = "server_error" if fail.status >= 500 else "invalid_request_error", fail.code
        if code == SPEND_LIMIT:
            kind = code = "insufficient_quota"
        elif fail.status == 429:
            kind, code = "requests", code or "rate_limit_exceeded"
        error = {"message": fail.message, "type": kind, "param": param, "code": code}
        return self.json({"error": error}, 503 if fail.status == 529 else fail.status, fail.retry_after)
