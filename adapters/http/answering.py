"""Whatever a route lets through becomes a plain JSON error, never a traceback."""

import logging

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from isthmus.adapters.http.bodies import json_response, refusal_response
from isthmus.adapters.http.site import SERVER_SEND
from isthmus.gateway.errors import Refusal

log = logging.getLogger(__name__)


class Answering:
    """ASGI middleware that turns exceptions into responses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False
        scope.setdefault(SERVER_SEND, send)

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except ClientDisconnect:
            return
        except Exception as error:
            response = _response(error)
            if not started:
                await response(scope, receive, send)


def _response(error: Exception) -> Response:
    if isinstance(error, Refusal):
        return refusal_response(error)
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, f"{error.detail}.", error.headers
    else:
        log.error("A request failed", exc_info=error)
        status, text, headers = 500, "The gateway failed. Its log has the cause.", None
    return json_response({"error": {"code": status, "message": text}}, status, headers)
