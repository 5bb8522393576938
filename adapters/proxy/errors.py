"""Refusals, in the shape of the API that was called."""

from __future__ import annotations

from typing import Literal

import msgspec
from starlette.responses import Response

from isthmus.adapters.http.bodies import json_response, status_of
from isthmus.gateway.errors import Refusal
from isthmus.gateway.json import Json
from isthmus.gateway.service.model_calls import CallDenied
from isthmus.gateway.tasks.states import LIMITS

Vendor = Literal["anthropic", "openai"]

_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
_DENIAL_STATUSES = {"denied": 403, "unavailable": 503, **dict.fromkeys(LIMITS, 402)}


class ApiError(Exception):
    """An answer of the gateway's own, in place of the provider's."""

    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None, retry: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code
        self.retry = retry

    @classmethod
    def of(cls, error: Refusal | CallDenied) -> ApiError:
        if isinstance(error, CallDenied):
            status = _DENIAL_STATUSES.get(error.reason, 400)
            return cls(status, str(error), code=error.reason, retry=status == 503)
        status = status_of(error)
        return cls(status, str(error), code="invalid_api_key" if status == 401 else None, retry=status == 503)

    def response(self, vendor: Vendor) -> Response:
        retry = {"x-should-retry": "true" if self.retry else "false"}
        challenge = {"www-authenticate": "Bearer"} if self.status == 401 else {}
        return json_response(self._body(vendor), self.status, retry | challenge)

    def event(self, vendor: Vendor) -> bytes:
        """For a stream that has begun. The blank line ends whatever event it broke off in."""
        return b"\n\nevent: error\ndata: %b\n\n" % msgspec.json.encode({"type": "error", **self._body(vendor)})

    def _body(self, vendor: Vendor) -> Json:
        if vendor == "anthropic":
            kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
            return {"type": "error", "error": {"type": kind, "message": str(self)}, "request_id": None}
        kind = {402: "insufficient_quota"}.get(
            self.status, "server_error" if self.status >= 500 else "invalid_request_error"
        )
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def malformed(param: str, expected: str) -> ApiError:
    return ApiError(400, f'"{param}" must be {expected}.', param=param)


def unbounded(param: str, what: str | None = None) -> ApiError:
    named = what or f'"{param}"'
    return ApiError(400, f"The gateway does not pass on {named}, since its cost cannot be capped.", param=param)
