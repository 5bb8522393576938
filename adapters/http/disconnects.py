"""Noticing that a client has left while its request is being served."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect
from starlette.types import Receive


@asynccontextmanager
async def while_connected(receive: Receive) -> AsyncIterator[asyncio.Timeout]:
    """Cuts the block short with `ClientDisconnect` when the client leaves, or the timeout that it yields expires.

    The request's body must have been read.
    """

    async def listen() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if not presence.expired():
            presence.reschedule(0)

    try:
        async with asyncio.timeout(None) as presence:
            listener = asyncio.create_task(listen())
            try:
                yield presence
            finally:
                listener.cancel()
    except TimeoutError:
        if presence.expired():
            raise ClientDisconnect from None
        raise
