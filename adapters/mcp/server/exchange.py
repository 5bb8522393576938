"""One request, and what is known of the client that made it."""

from __future__ import annotations

import asyncio
from typing import Any

from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from isthmus.adapters.http.traceparent import first_traceparent
from isthmus.gateway.identity.callers import Caller

Context = ServerRequestContext[Any, Any]

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


class Exchange:
    """A request's caller, its client's capabilities, and a way to report progress."""

    def __init__(self, context: Context, caller: Caller) -> None:
        self.context = context
        self.caller = caller
        self.version = context.protocol_version
        self.modern = self.version in MODERN_PROTOCOL_VERSIONS
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self._reports = 0

    @property
    def elapsed(self) -> float:
        return self._clock() - self._began

    @property
    def via(self) -> str:
        return "mcp-stdio" if self.context.request is None else "mcp"

    @property
    def trace(self) -> str | None:
        meta, request = self.context.meta, self.context.request
        return first_traceparent(meta and meta.get("traceparent"), request and request.headers.get("traceparent"))

    @property
    def takes_tasks(self) -> bool:
        declared = self.context.session.client_capabilities
        return self.modern and declared is not None and TASKS_EXTENSION in (declared.extensions or ())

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
