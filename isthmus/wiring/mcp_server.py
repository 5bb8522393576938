"""The gateway as an MCP server, over HTTP or on the process's pipes."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from isthmus.adapters.http.site import Site
    from isthmus.adapters.mcp.client.kind import McpKind
    from isthmus.adapters.mcp.server.pipes import Pipes
    from isthmus.adapters.mcp.server.server import Subscribe

_STATE_KEY = "mcp request state"


def site(parts: Parts) -> Site:
    from isthmus.adapters.mcp.server.site import mcp_site

    workers = os.environ.get("ISTHMUS_WORKERS", "")
    alone = not parts.database.shared and not (workers.isdecimal() and int(workers) > 1)
    return mcp_site(parts.gateway, parts.vault.derive(_STATE_KEY), _changes(parts), sessions=alone)


async def on_pipes(parts: Parts, pipes: Pipes) -> None:
    from isthmus.adapters.mcp.server.server import GatewayServer
    from isthmus.adapters.mcp.server.stdio import serve_stdio

    server = GatewayServer(parts.gateway, parts.vault.derive(_STATE_KEY))
    with server.announcing(*_changes(parts)):
        await serve_stdio(server, pipes)


def _changes(parts: Parts) -> list[Subscribe]:
    remotes = cast("McpKind", parts.gateway.kinds["mcp"])
    return [lambda callback: parts.gateway.home.on_reload(lambda _: callback()), remotes.on_change]
