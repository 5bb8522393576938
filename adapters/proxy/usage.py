"""Finding the usage in an answer as it passes."""

from __future__ import annotations

import re
from contextlib import suppress

import msgspec

from isthmus.adapters.proxy.request import ApiRequest
from isthmus.gateway.json import Json
from isthmus.gateway.models.calls import Call

# Within a JSON string the quotes would be escaped, so no answer's own text can look like this.
_TELLING = re.compile(rb'"usage"\s*:\s*\{|"(?:stop|finish)_reason"\s*:\s*"|"response\.(?:completed|incomplete|failed)"')
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError, msgspec.DecodeError)


class UsageReader:
    """Tells a call what its answer reports. It decodes only the few events that can, and keeps at most one line."""

    def __init__(self, request: ApiRequest, call: Call) -> None:
        self._request = request
        self._call = call
        self._partial = bytearray()

    def whole(self, body: bytes) -> None:
        self._read(body)

    def feed(self, chunk: bytes) -> bytes:
        """What the agent is to be sent for the next piece of a stream: whole lines. An empty piece is the end."""
        lines = chunk
        if self._partial or not chunk.endswith(b"\n"):
            end = chunk.rfind(b"\n") + 1
            if chunk and not end:
                self._partial += chunk
                return b""
            lines, self._partial = bytes(self._partial) + chunk[:end], bytearray(chunk[end:])
        if _TELLING.search(lines):
            lines = b"".join(line for line in lines.splitlines(keepends=True) if self._shown(line))
        return lines

    def _shown(self, line: bytes) -> bool:
        if not (line.startswith(b"data:") and _TELLING.search(line)):
            return True
        event = self._read(line[len(b"data:") :])
        return not (event and self._request.hides(event))

    def _read(self, data: bytes) -> Json:
        """A report that cannot be read counts as none, and the call is then charged the most that it could cost."""
        event = None
        with suppress(*_MALFORMED):
            event = msgspec.json.decode(data, type=dict)
            self._call.tell(self._request.read(self._call.report, event))
        return event
