"""Sending to one target: oldest first, at least once, and from one process at a time."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from functools import partial

from isthmus.adapters.http.back_off import back_off
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.notify.addresses import Address
from isthmus.adapters.notify.channel import Channel, Undelivered, Unusable
from isthmus.adapters.notify.events import sift
from isthmus.adapters.notify.letters import Letters
from isthmus.gateway.background import meanwhile
from isthmus.gateway.clock import DAY, FOR_EVER, MINUTE, SECOND, now
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.storage.notices import Outbox, Queued

log = logging.getLogger(__name__)

PATIENCE = 3 * DAY
"""How long a notice is tried."""
LONGEST_REST = MINUTE
"""For a target that is away, unless it names a time itself. Each of its notices may wait for longer."""
GONE = "It is sent nothing more until its address changes, or it takes a trial: isthmus check --live --notify."


class Sender:
    """Queues what one target has yet to hear, and sends what is due."""

    def __init__(
        self, target: NotifyTarget, services: Services, outbox: Outbox, outbound: Outbound, letters: Letters
    ) -> None:
        self._target = target
        self._name = target.url_env
        self._address = Address(target)
        self._services = services
        self._outbox = outbox
        self._outbound = outbound
        self._letters = letters
        self._channel: Channel | None = None
        self._failing = False

    @property
    def is_open(self) -> bool:
        return self._channel is not None

    async def open(self, level: int) -> None:
        """If this process cannot send to it, another may. An address that is merely not set is logged at `level`."""
        try:
            self._channel = await self._address.channel(self._outbound)
        except Unusable as unusable:
            log.log(level if not self._address.is_set else logging.WARNING, "Notifications wait: %s", unusable)
            return
        if self._channel.caution:
            log.log(level, "Notifications: %s", self._channel.caution)

    async def catch_up(self) -> None:
        """Raises `Unavailable`."""
        sifting = partial(sift, self._target, self._services.catalog, self._address.for_people)
        await self._outbox.collect(self._name, sifting)
        if not await self._outbox.claim(self._name, self._services.process, self._lease_end()):
            return
        rest = 0
        try:
            async with meanwhile(self._keep_claim()):
                rest = await self._send_due()
        finally:
            await self._outbox.release(self._name, self._services.process, now() + rest)

    async def _send_due(self) -> int:
        """Returns how long the target is to be left alone."""
        if await self._outbox.gone(self._name) == self._address.digest:
            await self._give_up(FOR_EVER, f"It has answered with HTTP 410. {GONE}")
            return 0
        while queued := await self._outbox.next_due(self._name, self._services.process):
            try:
                await self._send(queued)
            except Undelivered as failure:
                if (rest := await self._failed(queued, failure)) is not None:
                    return rest
        return 0

    async def _send(self, queued: Queued) -> None:
        assert self._channel is not None
        await self._channel.send(await self._letters.write(queued.notice, with_text=self._target.message_text))
        await self._outbox.remove(self._name, queued.notice.id)
        if self._failing:
            self._failing = False
            log.info("%s takes notifications again.", self._name)

    async def _failed(self, queued: Queued, failure: Undelivered) -> int | None:
        """How long the target is to be left alone, or None if its other notices may go on."""
        if failure.gone:
            await self._outbox.set_gone(self._name, self._address.digest)
            await self._give_up(FOR_EVER, f"{failure} {GONE}")
            return 0
        if not self._failing:
            self._failing = True
            log.warning("%s did not take a notification, which will be sent again. %s", self._name, failure)
        asked, wait = failure.retry_after * SECOND, back_off(queued.attempts + 1)
        await self._outbox.postpone(self._name, queued.notice.id, now() + max(asked, wait))
        await self._give_up(now() - PATIENCE, f"They were tried for {PATIENCE // DAY} days. {failure}")
        return max(asked, min(wait, LONGEST_REST)) if failure.overloaded or asked else None

    async def _give_up(self, queued_before: int, why: str) -> None:
        if count := await self._outbox.drop(self._name, queued_before):
            log.error("Gave up on notifications to %s (%d). %s", self._name, count, why)

    def _lease_end(self) -> int:
        return now() + int(self._services.catalog.settings.lease_seconds * SECOND)

    async def _keep_claim(self) -> None:
        while True:
            await asyncio.sleep(self._services.catalog.settings.lease_seconds / 3)
            with suppress(Unavailable):
                await self._outbox.renew(self._name, self._services.process, self._lease_end())
