"""A loopback Messages API that is as strict as the real one and keeps its own bill.

    with ModelServer() as server:                  # give a card `base_url: server.url`, and the key `server.key`
        server.script(                             # a queue, used first
            Use(("search", {"q": "x"}), thinking="I should look."),
            Fail(529, retry_after=0),
            Say("Found it.", chunks=5),
        )
        server.respond = lambda request: Say(request.last_text.upper())    # then this; by default Say("OK")
        ...
        assert server.requests[-1].tool_results == ["..."]
        assert server.bill == cost                 # nano-dollars

Replies (model_server_replies.py): Say, Use, Refuse, Pause, Cut, Overload, Hang, Fail, SpendLimit, Raw; a bare string
is a Say. `words(600)` is text of exactly 600 tokens. `max_tokens` cuts any reply, thinking included.

`respond` runs on the server's loop and must not block: stall a reply with `hold=threading.Event()` or `delay=`. What it
raises is raised again by `reset()` and on leaving the `with`.

`requests` has each accepted call in order of arrival, `counts` the calls to count_tokens, and `rejected` the reason for
each request that broke a rule (model_server_rules.py). `wait_for(n)` blocks until n calls have come, and a request's
`done` is an event. `active` and `peak` count open streams. `us_only = True` acts as a workspace that pays 1.1 times.
A cut or abandoned stream is billed for its prompt and for the output produced so far.
"""

import asyncio
import json
import threading
from collections import deque

from aiohttp import web

from tests.support.model_server_billing import Cache, Usage, blocks_of, canonical, tokens, words
from tests.support.model_server_replies import Cut, Fail, Hang, Overload, Pause, Raw, Refuse, Say, SpendLimit, Use, play
from tests.support.model_server_rules import Rejected, check, need

__all__ = [
    "Cut",
    "Fail",
    "Hang",
    "ModelServer",
    "Overload",
    "Pause",
    "Raw",
    "Refuse",
    "Request",
    "Say",
    "SpendLimit",
    "Use",
    "tokens",
    "words",
]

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


def _text(content):
    return "\n".join(block["text"] for block in blocks_of(content or []) if block["type"] == "text")


class Request:
    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        self.model, self.messages, self.max_tokens = body["model"], body["messages"], body.get("max_tokens")
        self.system = _text(body.get("system"))
        self.tools = body.get("tools", [])
        self.tool_names = [tool["name"] for tool in self.tools]
        self.effort = body.get("output_config", {}).get("effort")
        self.output_schema = (body.get("output_config", {}).get("format") or {}).get("schema")
        self.usage = Usage()
        self.abandoned = False
        self.done = threading.Event()

    @property
    def billed(self):
        return self.usage.cost(self.model)

    @property
    def texts(self):
        """The text blocks of each message, joined."""
        return [_text(message["content"]) for message in self.messages]

    @property
    def last_text(self):
        return _text(self.messages[-1]["content"])

    @property
    def tool_result_blocks(self):
        """Of the last message."""
        return [block for block in blocks_of(self.messages[-1]["content"]) if block["type"] == "tool_result"]

    @property
    def tool_results(self):
        """The text of each tool result in the last message."""
        return [_text(block.get("content")) for block in self.tool_result_blocks]


class ModelServer:
    key = "dummy-key-for-the-test-model"

    def __init__(self):
        self._arrived = threading.Condition()
        self._raised = []
        self.active = 0
        self.reset()

    def reset(self):
        """Forgets the script, `respond`, the requests, the bill and the cache."""
        self.requests, self.counts, self.rejected = [], [], []
        self.respond = lambda request: Say()
        self.us_only, self.peak = False, 0
        self._script, self._paused = deque(), set()
        self.expire_cache()
        self._raise()

    def expire_cache(self):
        self._cache = Cache()

    def script(self, *replies):
        self._script.extend(replies)

    @property
    def bill(self):
        return sum(request.billed for request in list(self.requests))

    def wait_for(self, count, timeout=30):
        """Returns the `count`th request once it has come."""
        with self._arrived:
            came = self._arrived.wait_for(lambda: len(self.requests) >= count, timeout)
        assert came, f"{len(self.requests)} of {count} model calls came; rejected: {self.rejected}"
        return self.requests[count - 1]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="model-server", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result(30)
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(30)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._raise()

    def _raise(self):
        raised, self._raised = self._raised, []
        if raised:
            raise raised[0]

    async def _start(self):
        app = web.Application(client_max_size=32 * 2**20)
        app.router.add_post("/v1/messages", self._handle)
        app.router.add_post("/v1/messages/count_tokens", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, http):
        counting = http.path.endswith("count_tokens")
        try:
            request, chain = await self._admit(http, counting)
        except Rejected as rejection:
            self.rejected.append(str(rejection))
            return _error(Fail(rejection.status, str(rejection)))
        if counting:
            self.counts.append(request)
            percent = (97, 98, 102, 103)[int(chain[-1].digest[0], 16) % 4]
            return web.json_response({"input_tokens": chain[-1].tokens * percent // 100})
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            return await self._answer(http, request, chain)
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise asyncio.CancelledError from None
        except Exception as error:
            self._raised.append(error)
            return _error(Fail(400, f"The test's reply failed: {error!r}"))
        finally:
            self.active -= 1
            request.done.set()

    async def _admit(self, http, counting):
        keys = {http.headers.get("x-api-key"), http.headers.get("authorization", "").removeprefix("Bearer ") or None}
        need(keys - {None} == {self.key}, "invalid API key", 401)
        need(http.headers.get("anthropic-version") in VERSIONS, "anthropic-version: a known version is required")
        try:
            body = json.loads(await http.read())
            chain = check(body, self._paused, counting)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from None
        need(counting or body.get("stream") is True, "stream: this server only streams")
        return Request(body, http.headers), chain

    async def _answer(self, http, request, chain):
        reply = self._script.popleft() if self._script else self.respond(request)
        if isinstance(reply, Fail):
            return _error(reply)
        if isinstance(reply, Raw):
            return web.Response(body=reply.body, content_type=reply.content_type)
        reply = Say(reply) if isinstance(reply, str) else reply
        events, stop_reason = play(reply, request.max_tokens, chain[-1].digest)
        if stop_reason == "pause_turn":
            text = "".join(event.get("delta", {}).get("text", "") for event, _ in events)
            self._paused.add(canonical({"type": "text", "text": text}))
        usage = request.usage = self._cache.use(request.body, chain)
        usage.us_only = self.us_only or request.body.get("inference_geo") == "us"

        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)

        async def send(event):
            await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        message = {"id": "msg_test", "type": "message", "role": "assistant", "model": request.model, "content": []}
        await send({"type": "message_start", "message": {**message, "stop_reason": None, "usage": usage.wire()}})
        await send({"type": "ping"})
        deltas = 0
        for event, spent in events if reply.ending == "whole" else events[:-1]:
            if "delta" in event:
                if deltas == reply.hold_after:
                    await _released(reply.hold)
                deltas += 1
                await asyncio.sleep(reply.delay)
            usage.output += spent
            await send(event)
        await _released(reply.hold)

        match reply.ending:
            case "whole":
                usage.output = max(usage.output, 1)
                details = {"type": "refusal", "category": reply.category} if stop_reason == "refusal" else None
                delta = {"stop_reason": stop_reason, "stop_sequence": None, "stop_details": details}
                await send({"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage.output}})
                await send({"type": "message_stop"})
            case "overload":
                await send({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
            case "hang":
                await asyncio.Future()
            case "drop":
                http.transport.close()
        return response


async def _released(hold):
    while hold is not None and not hold.is_set():
        await asyncio.sleep(0.01)


def _error(fail):
    error = {"type": _ERROR_TYPES.get(fail.status, "api_error"), "message": fail.message}
    if fail.code:
        error["details"] = {"error_code": fail.code}
    headers = {} if fail.retry_after is None else {"retry-after": str(fail.retry_after)}
    return web.json_response({"type": "error", "error": error}, status=fail.status, headers=headers)
