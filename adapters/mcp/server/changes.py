"""Telling clients of either revision that the list of tools has changed."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable

from mcp.server.subscriptions import ListenHandler, ServerEvent, ToolsListChanged
from mcp_types import SubscriptionFilter, SubscriptionsListenRequestParams, SubscriptionsListenResult

from isthmus.adapters.mcp.server.exchange import Context
from isthmus.gateway.signals import Listeners


class Changes:
    """It is the SDK's `SubscriptionBus`, with a way to publish from a plain callback."""

    def __init__(self) -> None:
        self._listeners: Listeners[[ServerEvent]] = Listeners()
        # The gate counts open streams.
        self._streams = ListenHandler(self, max_subscriptions=sys.maxsize)

    def announce(self) -> None:
        self._listeners.tell(ToolsListChanged())

    async def publish(self, event: ServerEvent) -> None:
        self._listeners.tell(event)

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        return self._listeners.add(listener)

    async def listen(self, context: Context, params: SubscriptionsListenRequestParams) -> SubscriptionsListenResult:
        """A 2026 client's stream. Its acknowledgement promises only what is ever sent."""
        offered = SubscriptionFilter(tools_list_changed=params.notifications.tools_list_changed)
        return await self._streams(context, params.model_copy(update={"notifications": offered}))

    async def accompany(self, context: Context, _: object) -> None:
        """Keeps an older client's session told, until the session ends."""
        changed = asyncio.Event()
        unsubscribe = self.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await context.session.send_tool_list_changed()
        finally:
            unsubscribe()

    def close(self) -> None:
        self._streams.close()
