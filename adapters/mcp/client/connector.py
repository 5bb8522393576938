"""Opening connections to one server, on whichever transport it has."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from isthmus.adapters.http.access import Access
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.outcomes import About, Broken
from isthmus.adapters.process.children import Children
from isthmus.gateway.home.live import Home

if TYPE_CHECKING:
    from isthmus.adapters.mcp.client.connection import Connection


class Connector:
    """The `Connect` of one `Remote`. It remembers which of the two HTTP transports worked."""

    def __init__(self, card: McpCard, home: Home, access: Access, children: Children) -> None:
        self._children = children
        self._access = access
        self._home = home
        self._sse = urlsplit(card.url or "").path.rstrip("/").endswith("/sse")

    async def __call__(
        self, card: McpCard, on_tools: Callable[[About], None], on_loose: Callable[[set[str]], None], probe: bool
    ) -> Connection:
        # In a thread, since the SDK takes a second to import and leases must be kept meanwhile.
        await asyncio.to_thread(importlib.import_module, "isthmus.adapters.mcp.client.connection")
        from isthmus.adapters.mcp.client.connection import Connection
        from isthmus.adapters.mcp.client.http import Sender, endpoint
        from isthmus.adapters.mcp.client.sse import NOT_SSE, event_stream
        from isthmus.adapters.mcp.client.stdio import child

        if card.command:
            return Connection(
                card.name, partial(child, card, self._home, self._children), on_tools, on_loose, probe=probe
            )
        failure = None
        for sse in (self._sse, not self._sse):
            sender = Sender(card, self._home, self._access)
            connection = Connection(card.name, partial(event_stream if sse else endpoint, sender), on_tools, on_loose)
            try:
                await _ready(connection)
            except Broken as broken:
                if not (str(broken) == NOT_SSE if sse else sender.last_status in (400, 404, 405)):
                    raise
                failure = failure if sse else broken
            else:
                self._sse = sse
                return connection
        assert failure is not None
        raise failure


async def _ready(connection: Connection) -> None:
    try:
        await connection.ready()
    except BaseException:
        connection.close()
        await asyncio.wait([connection.task])
        raise
