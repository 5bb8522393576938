"""Remote A2A agents on loopback, which carry out `orders`, record their requests and fail on demand.

with Remote("1.0") as remote:
    cards = {"far": remote.card()}
"""

import asyncio
import json
import socket
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request

from tests.support.homes import eventually

VERSIONS = ("0.1", "plain", "0.2", "0.3", "1.0", "1.0-rest")
_OPERATIONS = {"card": ("well-known",), "cancel": ("cancel",), "send": ("send", "stream"), "subscribe": ("subscribe",)}


class Seen(NamedTuple):
    operation: str
    """card, send, get, subscribe or cancel."""
    path: str
    headers: Headers
    body: dict
    port: int
    """The client's, which tells its connections apart."""


class Remote:
    """0.3 and 1.0 are served by the A2A SDK, and the older versions by `old_remote`. Or give any ASGI `app`."""

    def __init__(self, protocol_version="1.0", streaming=True, *, app=None, port=0):
        self._socket = socket.create_server(("127.0.0.1", port))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        if app is None and protocol_version in ("0.1", "plain", "0.2"):
            from tests.support.old_remote import OldRemote

            app = OldRemote(self.url, protocol_version, streaming)
        elif app is None:
            from tests.support.sdk_remote import sdk_remote

            app = sdk_remote(self.url, protocol_version, streaming)
        self.app = app
        self.reset()

    def reset(self):
        self.seen = []
        self.instead = defaultdict(list)
        """For each operation, ASGI apps (such as responses) to answer its next requests in the agent's place."""

    def card(self, **keys):
        return {"kind": "a2a", "description": "A remote agent.", "url": self.url, **keys}

    def requests(self, operation):
        return [seen for seen in self.seen if seen.operation == operation]

    def cut_after(self, events):
        """For `instead`: the agent takes the request, but its connection breaks after so many events."""

        async def cutting(scope, receive, send):
            left, spent = events, asyncio.Event()

            async def counted(message):
                nonlocal left
                if left > 0:
                    await send(message)
                left -= b"data:" in message.get("body", b"")
                if left <= 0:
                    spent.set()

            serving = asyncio.create_task(self.app(scope, receive, counted))
            await spent.wait()
            await asyncio.sleep(0.05)
            serving.cancel()
            await asyncio.wait([serving])

        return cutting

    def held_until(self, released):
        """For `instead`: the agent gets the request only once the `threading.Event` is set."""

        async def holding(scope, receive, send):
            while not released.is_set():
                await asyncio.sleep(0.01)
            await self.app(scope, receive, send)

        return holding

    async def _tap(self, scope, receive, send):
        body = await Request(scope, receive).body()
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        sent = json.loads(body or "{}")
        name = sent.get("method", scope["path"]).lower()
        operation = next((each for each, words in _OPERATIONS.items() if any(word in name for word in words)), "get")
        self.seen.append(Seen(operation, scope["path"], Headers(scope=scope), sent, scope["client"][1]))
        app = self.instead[operation].pop(0) if self.instead[operation] else self.app
        await app(scope, replay, send)

    def __enter__(self):
        options = {"lifespan": "off", "log_config": None, "ws": "none", "timeout_graceful_shutdown": 0.1}
        self._server = uvicorn.Server(uvicorn.Config(self._tap, interface="asgi3", access_log=False, **options))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self.leave()
        self._thread.join()

    def leave(self):
        self._server.should_exit = True


@contextmanager
def remotes():
    """One of each version, by names such as `v0-3` and `v0-3-polled`."""
    with ExitStack() as stack:
        started = {
            remote_name(protocol_version, streaming): stack.enter_context(Remote(protocol_version, streaming))
            for protocol_version in VERSIONS
            for streaming in (True, False)
        }
        stack.callback(lambda: [remote.leave() for remote in started.values()])
        yield started


def remote_name(protocol_version, streaming):
    return f"v{protocol_version}".replace("vplain", "plain").replace(".", "-") + ("" if streaming else "-polled")


NAMES = [remote_name(protocol_version, streaming) for protocol_version in VERSIONS for streaming in (True, False)]
