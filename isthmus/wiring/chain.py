"""A home's chain, for the commands that use it."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from isthmus.adapters.chain.extra import require
from isthmus.adapters.http.client import Outbound
from isthmus.gateway.home.live import Home

if TYPE_CHECKING:
    from isthmus.adapters.chain.configured import Configured


@asynccontextmanager
async def chain_of(home: Home, command: str) -> AsyncIterator[Configured]:
    """Raises `Invalid` without the extra or the settings. Import the rest of `adapters.chain` inside the block."""
    require(command)
    from isthmus.adapters.chain.configured import Configured

    settings = home.catalog.settings
    outbound = Outbound(settings.webhooks.allow_private)
    try:
        yield Configured(settings.chain, outbound)
    finally:
        await outbound.close()
