"""The process behind `isthmus mcp`: its start, and its prompt end."""

from __future__ import annotations

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from isthmus.adapters.mcp.server.pipes import Pipes

if TYPE_CHECKING:
    from isthmus.gateway.home.live import Home

_LAST_WORDS_SECONDS = 0.1
_LINGER_SECONDS = 2


async def run_local(home: Home, pipes: Pipes) -> None:
    from isthmus.logs import start_logging
    from isthmus.open_files import allow_streams
    from isthmus.wiring.core import assembled
    from isthmus.wiring.mcp_server import on_pipes

    start_logging(home)
    allow_streams(home.catalog.settings.limits.open_streams, warns=False)
    signaled = asyncio.Event()
    _on_signals(signaled.set)
    async with assembled(home) as parts:

        async def wind_down() -> None:
            await signaled.wait()
            await parts.gateway.wind_down()
            # Open calls are now answering with their task ids, for the client to come back with.
            await asyncio.sleep(_LAST_WORDS_SECONDS)
            pipes.hang_up()

        winding = asyncio.create_task(wind_down())
        try:
            await on_pipes(parts, pipes)
        finally:
            winding.cancel()
    # All is stored. Python would still wait for any thread that an agent has left running.
    overdue = threading.Timer(_LINGER_SECONDS, os._exit, [0])
    overdue.daemon = True
    overdue.start()


async def run_relay(url: str, token: str, pipes: Pipes) -> None:
    from isthmus.adapters.http.client import Outbound
    from isthmus.adapters.mcp.server.relay import Relay
    from isthmus.adapters.mcp.server.relay_client import RelayClient

    _on_signals(pipes.hang_up)
    outbound = Outbound()
    try:
        await Relay(RelayClient(outbound, url, token), pipes).run()
    finally:
        await outbound.close()


def _on_signals(callback: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(callback)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
