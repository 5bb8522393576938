"""The server: its routes, its script and its records."""

import asyncio
import json
import threading
from collections import deque
from functools import partial

from aiohttp import web

from tests.support.model_server.answering import answer
from tests.support.model_server.billing import AutomaticCache, Cache
from tests.support.model_server.chat import Chat
from tests.support.model_server.checks import Rejected, need
from tests.support.model_server.clouds import Bedrock, Foundry, Mantle, Vertex
from tests.support.model_server.messages import Messages
from tests.support.model_server.replies import Fail, Say
from tests.support.model_server.responses import InputTokens, Responses

_VERTEX = "/v1/projects/{project}/locations/{region}/publishers/anthropic/models/"
_ROUTES = {
    "/v1/messages{action:(/count_tokens)?}": Messages,
    "/v1/chat/completions": Chat,
    "/v1/responses": Responses,
    "/v1/responses/input_tokens": InputTokens,
    "/model/{model}/{action:invoke|invoke-with-response-stream|count-tokens}": Bedrock,
    "/mantle/anthropic/v1/messages{action:(/count_tokens)?}": Mantle,
    _VERTEX + "{model}:{action:rawPredict|streamRawPredict}": Vertex,
    "/anthropic/v1/messages{action:(/count_tokens)?}": Foundry,
}


class ModelServer:
    key = "dummy-key-for-the-test-model"

    def __init__(self):
        self._arrived = threading.Condition()
        self._raised = []
        self.active = 0
        self.reset()

    def reset(self):
        """Forgets the script, `respond`, the settings, the requests, the bill, the caches and stored responses."""
        self.requests, self.counts, self.rejected, self.strays = [], [], [], []
        self.respond = lambda request: Say()
        self.us_only, self.peak = False, 0
        self.alternating = self.reports_usage = self.remembers = True
        self.service_tier, self.deployments = "default", {}
        self.paused, self.stored_responses, self.stored_items = set(), {}, {}
        self._script = deque()
        self.expire_cache()
        self._raise()

    def expire_cache(self):
        self.cache, self.automatic_cache = Cache(), AutomaticCache()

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
        for path, api in _ROUTES.items():
            app.router.add_post(path, partial(self._handle, api))
        app.router.add_get("/v1/models", self._models)
        app.router.add_route("*", "/{path:.*}", self._stray)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.openai_url = self.vertex_url = f"{self.url}/v1"
        self.bedrock_url, self.mantle_url = self.url, f"{self.url}/mantle/anthropic"
        self.foundry_url = f"{self.url}/anthropic"

    async def _handle(self, api, http):
        if api is InputTokens and b'"gpt-' not in await http.read():
            return await self._stray(http)  # Compatible servers cannot count.
        call = api(self, http)
        try:
            request = await _admit(call)
        except Rejected as rejection:
            return self._refuse(call, rejection)
        if call.counting:
            self.counts.append(request)
            return call.json(call.count())
        if self.remembers:
            with self._arrived:
                self.requests.append(request)
                self._arrived.notify_all()
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            return await answer(call, self._script.popleft() if self._script else self.respond(request))
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise asyncio.CancelledError from None
        except Exception as error:
            self._raised.append(error)
            return call.error(Fail(400, f"The test's reply failed: {error!r}"))
        finally:
            self.active -= 1
            request.done.set()

    async def _models(self, http):
        call = self._guess(http)
        try:
            call.authorize()
        except Rejected as rejection:
            return self._refuse(call, rejection)
        return call.json(call.models())

    async def _stray(self, http):
        self.strays.append(f"{http.method} {http.path_qs}")
        return self._guess(http).error(Fail(404, "Not found."))

    def _guess(self, http):
        return (Messages if "anthropic-version" in http.headers else Chat)(self, http)

    def _refuse(self, call, rejection):
        self.rejected.append(str(rejection))
        return call.refuse(rejection)


async def _admit(call):
    call.authorize()
    call.raw = await call.http.read()
    try:
        call.body = json.loads(call.raw)
        need(isinstance(call.body, dict), "request: must be an object")
        return call.admit()
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Rejected(f"malformed request: {error!r}") from None
