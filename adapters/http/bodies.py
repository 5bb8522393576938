"""JSON in and out, for routes that have no protocol of their own to answer in."""

from collections.abc import Mapping

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gateway import errors
from gateway.limits import Limits

_STATUS: dict[type[errors.Refusal], int] = {
    errors.TooLarge: 413,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.Unknown: 404,
    errors.WrongState: 409,
    errors.RateLimited: 429,
    errors.Unavailable: 503,
}


async def read_body(request: Request, limits: Limits) -> bytes:
    """Refuses a body that is too large before holding it."""
    most, declared = limits.body_bytes, request.headers.get("content-length", "")
    chunks, size = [], 0
    if not (declared.isdecimal() and len(declared) < 20 and (size := int(declared)) > most):
        size = 0
        async for chunk in request.stream():
            if (size := size + len(chunk)) > most:
                break
            chunks.append(chunk)
    if size > most:
        raise errors.TooLarge(f"The request is larger than {most:,} bytes (limits.body_bytes).")
    return b"".join(chunks)


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def status_of(refusal: errors.Refusal) -> int:
    return next((status for kind, status in _STATUS.items() if isinstance(refusal, kind)), 400)


def refusal_response(refusal: errors.Refusal, headers: Mapping[str, str] | None = None) -> Response:
    status = status_of(refusal)
    retry = refusal.retry_after if isinstance(refusal, errors.RateLimited) else 1 if status == 503 else None
    extra = {"Retry-After": str(retry)} if retry else {}
    return json_response({"error": {"code": status, "message": str(refusal)}}, status, {**extra, **(headers or {})})
