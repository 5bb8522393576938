"""Holding a client's connection open for a stream."""

from __future__ import annotations

from collections.abc import Iterable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from isthmus.adapters.a2a.server.responses import content_of
from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.serving import Call
from isthmus.adapters.a2a.wire.streams import Stream
from isthmus.adapters.http.bodies import send_body
from isthmus.adapters.http.disconnects import while_connected
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import TaskService
from isthmus.gateway.tasks.task import TaskView

HEARTBEAT_SECONDS = 15.0
EVENTS = "text/event-stream"
_HEADERS = (
    (b"content-type", f"{EVENTS}; charset=utf-8".encode()),
    (b"cache-control", b"no-store, no-transform"),
    # Without it, nginx holds events back until its buffer is full.
    (b"x-accel-buffering", b"no"),
)


def frame(data: bytes) -> bytes:
    return b"data: %b\n\n" % data


class EventStream(Response):
    """A task as server-sent events, from how it stands until it ends or pauses.

    Nothing is queued: the next entries are read only once the last have been taken by the socket.
    """

    def __init__(
        self,
        tasks: TaskService,
        call: Call,
        view: TaskView,
        history_length: int | None = None,
        *,
        patient: bool = False,
        recapping: bool = False,
    ) -> None:
        """A `patient` stream that finds the task paused waits for it to go on."""
        self.status_code, self.raw_headers = 200, list(_HEADERS)
        self._tasks = tasks
        self._call = call
        self._stream = Stream(call.codec, view, recapping=recapping)
        self._history_length = history_length
        self._found = view.task.status if patient else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            await send_body(send, body, more=more)

        stream, task, ending = self._stream, self._stream.view.task, b""
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        async with while_connected(receive):
            await write(await offload(content_of(stream.view), self._frames, stream.opening(self._history_length)))
            try:
                with self._tasks.watch(stream.view) as watch:
                    while task.state.running or task.status is self._found:
                        entries = await watch.next(HEARTBEAT_SECONDS)
                        await write(await offload(entries, self._frames, map(stream.event, entries)))
            except Unavailable as shutdown:
                ending = b"event: error\n" + frame(self._call.failure(shutdown).body)
        await write(ending, more=False)

    def _frames(self, events: Iterable[Object | None]) -> bytes:
        """With nothing to show, a comment, which keeps proxies from closing a quiet connection."""
        return b"".join(frame(self._call.reply(event)) for event in events if event) or b": ping\n\n"
