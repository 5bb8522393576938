"""Keeps a client connected while a slow first start is still installing, then joins it to the gateway."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_RESULTS: dict[str, dict[str, Any]] = {
    "ping": {},
    "tools/list": {"tools": []},
    "resources/list": {"resources": []},
    "resources/templates/list": {"resourceTemplates": []},
}
_METHOD_NOT_FOUND = -32601
_NOT_YET = "The agents are still being installed. Their tools will appear when that is done."


def serve_until_ready(
    ready: Future[None], start: Callable[[], "subprocess.Popen[bytes]"], greeting: dict[str, Any]
) -> int:
    """Returns the gateway's exit status. Raises what `ready` does."""
    lines: SimpleQueue[bytes | None] = SimpleQueue()
    threading.Thread(target=_read, args=(lines,), daemon=True).start()
    ready.add_done_callback(lambda _: lines.put(None))
    opening: list[bytes] = []
    while line := lines.get():
        message = _parsed(line)
        if message.get("method") in ("initialize", "notifications/initialized"):
            opening.append(line)
        if "method" in message and "id" in message:
            _send({"id": message["id"], **_answer(message, greeting)})
    if line is not None:
        return 0
    ready.result()
    return _join(start(), opening, lines)


def _read(lines: SimpleQueue[bytes | None]) -> None:
    # Python cannot exit cleanly while a thread waits on `sys.stdin` itself.
    with open(os.dup(0), "rb") as stdin:
        for line in stdin:
            lines.put(line)
    lines.put(b"")


def _parsed(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}


def _answer(request: dict[str, Any], greeting: dict[str, Any]) -> dict[str, Any]:
    method = str(request["method"])
    if method == "initialize":
        asked = request.get("params", {}).get("protocolVersion")
        return {"result": {**greeting, "protocolVersion": asked if asked in _REVISIONS else _REVISIONS[0]}}
    if method in _RESULTS:
        return {"result": _RESULTS[method]}
    # A newer client takes this code, as its answer to `server/discover`, to mean that it must send `initialize`.
    return {"error": {"code": _METHOD_NOT_FOUND, "message": _NOT_YET}}


def _join(gateway: "subprocess.Popen[bytes]", opening: list[bytes], lines: SimpleQueue[bytes | None]) -> int:
    assert gateway.stdin and gateway.stdout
    if opening:
        gateway.stdin.write(opening[0])
        gateway.stdin.flush()
        # The client has had its answer to this already.
        gateway.stdout.readline()
        _send({"method": "notifications/tools/list_changed"})
    threading.Thread(target=_forward, args=(opening[1:], lines, gateway.stdin), daemon=True).start()
    for line in gateway.stdout:
        _write(line)
    return gateway.wait()


def _forward(first: list[bytes], lines: SimpleQueue[bytes | None], pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:
        pipe.writelines(first)
        pipe.flush()
        while line := lines.get():
            pipe.write(line)
            pipe.flush()


def _send(message: dict[str, Any]) -> None:
    _write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
