"""JSON in and out, for routes that have no protocol of their own to answer in."""

import asyncio
from collections.abc import Mapping

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from isthmus.adapters.http.retry_after import header_for
from isthmus.gateway import errors

SMALL_BODY = 32 * 1024
SLICE = 1024 * 1024

_STATUS: dict[type[errors.Refusal], int] = {
    errors.TooLarge: 413,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.Unknown: 404,
    errors.WrongState: 409,
    errors.RateLimited: 429,
    errors.Unavailable: 503,
}


def bounded(receive: Receive, declared: bytes, most: int, limit_name: str = "limits.body_bytes") -> Receive:
    """A `receive` that raises `TooLarge` rather than pass on more than `most` bytes, at once if they are declared."""
    too_large = declared.isdigit() and (len(declared) > 20 or int(declared) > most)
    size = 0

    async def limited() -> Message:
        nonlocal size
        if not too_large:
            message = await receive()
            if (size := size + len(message.get("body", b""))) <= most:
                return message
        raise errors.TooLarge(f"The request is larger than {most:,} bytes ({limit_name}).")

    return limited


async def read_small_body(request: Request) -> bytes:
    """For routes that anybody can reach. The gate holds every other body to `limits.body_bytes`."""
    declared = request.headers.get("content-length", "").encode("latin-1")
    return await Request(request.scope, bounded(request.receive, declared, SMALL_BODY, "the limit on a form")).body()


class SlicedResponse(Response):
    """A response that gives the server a large body in slices, so that it neither copies nor buffers the whole."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send_body(send, bytes(self.body), more=False)


async def send_body(send: Send, body: bytes, *, more: bool) -> None:
    start = 0
    while len(body) - start > SLICE:
        await send({"type": "http.response.body", "body": body[start : start + SLICE], "more_body": True})
        await asyncio.sleep(0)
        start += SLICE
    await send({"type": "http.response.body", "body": body[start:], "more_body": more})


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def status_of(refusal: errors.Refusal) -> int:
    return next((status for kind, status in _STATUS.items() if isinstance(refusal, kind)), 400)


def refusal_response(refusal: errors.Refusal, headers: Mapping[str, str] | None = None) -> Response:
    status = status_of(refusal)
    headers = {**header_for(refusal, status), **(headers or {})}
    return json_response({"error": {"code": status, "message": str(refusal)}}, status, headers)
