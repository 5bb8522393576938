"""A home that follows edits to its files.

It polls their status rather than asking the system for events, which do not arrive from network mounts or from some
container volumes, and which need watches set again for each folder that is replaced or made later.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.config.problems import HomeError, Problem
from isthmus.gateway.home.listing import SETTINGS, stamp
from isthmus.gateway.home.loader import load_catalog
from isthmus.gateway.phrases import counted
from isthmus.gateway.signals import Listeners

log = logging.getLogger(__name__)

_POLLS_BETWEEN_RETRIES = 10


class Home:
    """A folder of cards, policies and settings, and the latest good catalog of them."""

    def __init__(
        self,
        path: Path,
        catalog: Catalog,
        *,
        poll_seconds: float = 0.5,
        settle_seconds: float = 0.8,
    ) -> None:
        """An edit is taken once the files have then stayed as they are for `settle_seconds`."""
        self.path = path.absolute()
        self.catalog = catalog
        """The last good one."""
        self.problems: tuple[Problem, ...] = ()
        """Why the files as they now stand are not in use. Empty if they are."""
        self._poll_seconds = poll_seconds
        self._settle_seconds = settle_seconds
        self._listeners: Listeners[[Catalog]] = Listeners()

    def on_reload(self, callback: Callable[[Catalog], None]) -> Callable[[], None]:
        """Calls `callback` on the event loop with each new catalog. Returns the function that stops that."""
        return self._listeners.add(callback)

    async def watch(self) -> None:
        """Runs until it is cancelled."""
        seen, idle = self.catalog.stamp, 0
        while True:
            await asyncio.sleep(self._poll_seconds)
            current = await asyncio.to_thread(stamp, self.path)
            idle += 1
            # A failure may be cured outside the files that are watched: a script arrives, or a disk comes back.
            if current != seen or (self.problems and idle >= _POLLS_BETWEEN_RETRIES):
                seen, idle = await self._reload(current), 0

    async def _reload(self, current: object) -> object:
        """Reads the files until one reading is of files at rest. Returns their stamp."""
        while True:
            outcome, _ = await asyncio.gather(asyncio.to_thread(self._load), asyncio.sleep(self._settle_seconds))
            before, current = current, await asyncio.to_thread(stamp, self.path)
            if current == before:
                break
        if isinstance(outcome, Catalog):
            self._take(outcome)
        elif outcome != self.problems:
            self.problems = outcome
            log.error("The edit was not taken, and the last good files stay in use:\n%s", HomeError(outcome))
        return current

    def _load(self) -> Catalog | tuple[Problem, ...]:
        try:
            return load_catalog(self.path, self.catalog.kinds)
        except HomeError as error:
            return tuple(error.problems)
        except Exception:
            # If the watcher ended here, every later edit would be ignored without a word.
            log.exception("Checking the home failed.")
            return (Problem(str(self.path), None, "the files could not be checked. The log says why."),)

    def _take(self, catalog: Catalog) -> None:
        old = self.catalog
        if catalog.settings.database != old.settings.database:
            message = '"database" has changed, which needs a restart. Until then the old one stays in use.'
            catalog = replace(
                catalog,
                settings=catalog.settings.model_copy(update={"database": old.settings.database}),
                warnings=(*catalog.warnings, Problem(SETTINGS[0], None, message, "warning")),
            )
        self.catalog, self.problems = catalog, ()
        log.info(
            "Reloaded %s and %s.",
            counted(len(catalog.cards), "card"),
            counted(len(catalog.policies), "policy", "policies"),
        )
        for warning in catalog.warnings:
            if warning not in old.warnings:
                log.warning("%s", warning)
        self._listeners.tell(catalog)
