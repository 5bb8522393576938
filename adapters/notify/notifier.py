"""Keeping a sender at work for each target in the settings."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from isthmus.gateway.audit.records import Record
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.clock import now
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.signals import set_within
from isthmus.gateway.storage.notices import Outbox

if TYPE_CHECKING:
    from isthmus.adapters.notify.sender import Sender

log = logging.getLogger(__name__)

POLL = 0.5
PARTING = 5.0
"""Seconds that a process which is ending spends on what is due. The rest stays for another."""
MOST_PLACES = 10


class Notifier:
    """Follows the settings. A process that is not `resident` begins only once it has stored something."""

    def __init__(
        self, services: Services, outbox: Outbox, sender: Callable[[NotifyTarget], Sender], *, resident: bool
    ) -> None:
        self._services = services
        self._outbox = outbox
        self._sender = sender
        self._resident = resident
        self._since = now()
        """From when a target that is new to the store is told of events."""
        self._enrolled: tuple[NotifyTarget, ...] | None = None
        self._senders: dict[NotifyTarget, asyncio.Task[None]] = {}
        self._broken: list[str] = []
        self._closing = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        services = self._services
        if self._resident:
            # Before any task is taken, so that a crash cannot come between an event and a target's first position.
            await _guarded(self._enrol)
            self._begin()
        elif self._targets:
            services.listeners.append(lambda _: self._begin())
        unsubscribe = services.home.on_reload(lambda _: self._reloaded())
        try:
            yield
        finally:
            unsubscribe()
            self._closing.set()
            if self._following:
                await asyncio.wait([self._following], timeout=PARTING)
                await cancel_and_wait(self._following, *self._senders.values())

    @property
    def _targets(self) -> tuple[NotifyTarget, ...]:
        return self._services.catalog.settings.notify

    def _reloaded(self) -> None:
        self._since = now()
        if self._resident:
            self._begin()

    def _begin(self) -> None:
        if self._following is None or self._following.done():
            self._following = asyncio.create_task(self._follow())

    async def _follow(self) -> None:
        """It ends while there is no target, so that an empty `notify` costs nothing."""
        while True:
            await _guarded(self._enrol)
            await self._match_senders()
            if self._enrolled == self._targets == ():
                return
            if self._closing.is_set():
                await asyncio.gather(*self._senders.values())
                return
            if self._resident:
                await _guarded(self._record_broken_files)
            await set_within(self._closing, POLL)

    async def _enrol(self) -> None:
        """At each poll, since a replica that has older settings may have retired a target."""
        targets = self._targets
        names = [target.url_env for target in targets]
        if names:
            await self._outbox.enrol(names, self._since)
        if self._resident and targets != self._enrolled:
            await self._outbox.retire_all_but(names)
        self._enrolled = targets

    async def _match_senders(self) -> None:
        wanted = self._enrolled or ()
        await cancel_and_wait(*[self._senders.pop(target) for target in list(self._senders) if target not in wanted])
        for target in wanted:
            if target not in self._senders:
                self._senders[target] = asyncio.create_task(self._keep_sending(self._sender(target)))

    async def _keep_sending(self, sender: Sender) -> None:
        await _guarded(partial(sender.open, logging.WARNING if self._resident else logging.DEBUG))
        if not sender.is_open:
            return
        last = False
        while not last:
            last = self._closing.is_set()
            await _guarded(sender.catch_up)
            await set_within(self._closing, POLL)

    async def _record_broken_files(self) -> None:
        """Only the places are recorded, since a problem's words may quote a secret that was put in a file."""
        errors = [problem for problem in self._services.home.problems if problem.severity == "error"]
        places = list(dict.fromkeys(_place(problem.file, problem.line) for problem in errors))[:MOST_PLACES]
        if places != self._broken:
            record = Record("config_broken" if places else "config_mended", detail={"places": places or self._broken})
            await self._services.trail.append([record])
            self._broken = places


def _place(file: str, line: int | None) -> str:
    name = file.encode(errors="backslashreplace").decode()
    return f"{name}:{line}" if line else name


async def _guarded(work: Callable[[], Awaitable[None]]) -> None:
    """Whatever fails is tried again at the next poll."""
    try:
        await work()
    except Unavailable:
        pass
    except Exception:
        log.exception("Notifications broke off")
        await asyncio.sleep(10 * POLL)
