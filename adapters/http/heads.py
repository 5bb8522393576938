"""A bound on the size and time of a request's head, which uvicorn would hold without limit before any token is seen."""

from __future__ import annotations

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_BYTES = 64 * 1024
SECONDS = 60.0
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n"
    b'{"error":{"code":431,"message":"The request\'s URL and headers are larger than %d bytes."}}' % MOST_BYTES
)


class BoundedHeads(HttpToolsProtocol):
    """Counts the bytes that have led to neither a head nor a piece of body, which covers trailers too."""

    _held = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._progressed()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > MOST_BYTES and not self.transport.is_closing():
            self.transport.write(_REFUSAL)
            self.transport.close()
        elif self._held:
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._progressed()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._progressed()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._progressed()
        super().on_message_complete()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(SECONDS, self.transport.close)

    def _progressed(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._held, self._timer = 0, None
