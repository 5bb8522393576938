"""One request, and what is known of the client that made it."""

from __future__ import annotations

import asyncio
import math
import re
from typing import Any

from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from isthmus.adapters.http.traceparent import first_traceparent
from isthmus.adapters.http.x402 import PAYMENT_META, payment_in
from isthmus.adapters.mcp.server.apps import APPS_SESSION, SESSION_HEADER, declares_apps
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json

Context = ServerRequestContext[Any, Any]

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


class Exchange:
    """A request's caller, its client's capabilities, and a way to report progress."""

    def __init__(self, context: Context, caller: Caller, wait_seconds: float) -> None:
        """`wait_seconds` is the setting. Raises `Invalid` if the client asks for a wait that is no number."""
        self.context = context
        self.caller = caller
        self.version = context.protocol_version
        self.modern = self.version in MODERN_PROTOCOL_VERSIONS
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock() - max(0, wait_seconds - _wait_asked_for(context))
        self._reports = 0

    @property
    def elapsed(self) -> float:
        """Seconds of the wait that are used up. A client that asks for a shorter one starts with the rest used."""
        return self._clock() - self._began

    def end_wait(self) -> None:
        """Uses up the rest of the wait, so that the call returns when it next wakes."""
        self._began = -math.inf

    @property
    def via(self) -> str:
        return "mcp-stdio" if self.context.request is None else "mcp"

    @property
    def trace(self) -> str | None:
        meta, request = self.context.meta, self.context.request
        return first_traceparent(meta and meta.get("traceparent"), request and request.headers.get("traceparent"))

    @property
    def payment(self) -> Json:
        meta, request = self.context.meta, self.context.request
        return (meta or {}).get(PAYMENT_META) or (payment_in(request.headers) if request else None)

    @property
    def takes_tasks(self) -> bool:
        declared = self.context.session.client_capabilities
        return self.modern and declared is not None and TASKS_EXTENSION in (declared.extensions or ())

    @property
    def shows_apps(self) -> bool:
        declared, request = self.context.session.client_capabilities, self.context.request
        if declared is not None:
            return declares_apps(declared.extensions)
        return request is not None and request.headers.get(SESSION_HEADER, "").startswith(APPS_SESSION)

    @property
    def shows_forms(self) -> bool:
        declared = self.context.session.client_capabilities
        modes = declared.elicitation if declared else None
        # Declaring no mode at all is the older way to declare forms.
        return modes is not None and (modes.form is not None or modes.url is None)

    async def report(self, text: str) -> None:
        """Does nothing unless the client asked for progress."""
        self._reports += 1
        await self.context.session.report_progress(self._reports, message=text)


def _wait_asked_for(context: Context) -> float:
    if (request := context.request) is None:
        return math.inf
    asked = request.headers.get("isthmus-wait-seconds") or request.query_params.get("wait_seconds")
    if asked is None:
        return math.inf
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        raise Invalid('"wait_seconds" in the URL, or the header Isthmus-Wait-Seconds, must be a number such as 3.')
    return float(asked)
