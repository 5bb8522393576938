"""Bringing together the two sides of a model call: directly if both are in this process, else through the store.

Through the store, a call is one row. The server writes its request; the payer finds that and writes its verdict; the
server writes reports, the last with `ended`; the payer settles, and closes it. A payer that closes it sooner stops the
call. Whichever side has the last word deletes the row.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable

from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.models.calls import Call, Denial, Report
from isthmus.gateway.signals import set_within
from isthmus.gateway.storage.calls import CallStore, StoredCall

log = logging.getLogger(__name__)

ROUND = 0.5
"""Seconds between looks at the store while nothing is heard of other processes."""
MIN_INTERVAL = 0.01

Payer = Callable[[Call], None]


class CallExchange:
    """Hands each call to its task's payer, and keeps the sides of one that spans two processes in step."""

    def __init__(self, store: CallStore, lease_seconds: Callable[[], float]) -> None:
        self._store = store
        self._lease_seconds = lease_seconds
        self._payers: dict[str, Payer] = {}
        self._served: dict[str, Call] = {}
        """Served here, and posted for whoever comes to own their task."""
        self._paid: dict[str, Call] = {}
        """Found in the store, and paid for here."""
        self._unstored: set[Call] = set()
        self._renewed_at = 0
        self._news = asyncio.Event()
        store.on_change(self._heard)

    def listen(self, task_id: str, payer: Payer) -> None:
        self._payers[task_id] = payer
        self._news.set()

    def stop_listening(self, task_id: str, payer: Payer) -> None:
        """A later execution of the run may already have taken its place."""
        if self._payers.get(task_id) == payer:
            del self._payers[task_id]

    def pays_for(self, task_id: str) -> bool:
        return task_id in self._payers

    def served_ids(self) -> list[str]:
        """The calls that are served here and paid for elsewhere. Any thread may ask."""
        return list(self._served)

    def ask(self, call: Call) -> None:
        """The call must end with a report, whatever becomes of it."""
        if payer := self._payers.get(call.task_id):
            payer(call)
        else:
            self._follow(self._served, call)
            self._changed(call)

    def turn_away(self, denial: Denial) -> None:
        """Answers the calls that wait for another process."""
        for call in list(self._served.values()):
            call.decide(denial)

    async def keep(self) -> None:
        """Runs until canceled."""
        while True:
            await set_within(self._news, ROUND if self._busy else None)
            self._news.clear()
            try:
                await self.write()
                await self._read()
            except Unavailable:
                await asyncio.sleep(ROUND)
            except Exception:
                log.exception("Could not exchange model calls with other processes")
            await asyncio.sleep(MIN_INTERVAL)

    async def write(self) -> None:
        """Stores what this process has to tell the others."""
        lease = int(self._lease_seconds() * SECOND)
        if now() - self._renewed_at > lease / 4:
            self._renewed_at = now()
            self._unstored.update(self._served.values())
        changed, self._unstored = self._unstored, set()
        served = [call for call in changed if self._served.get(call.id) is call]
        paid = [call for call in changed if self._paid.get(call.id) is call]
        # Each side stops following a call after its own last word, and deletes it after the other's too.
        done = [call for call in served if call.report.ended] + [call for call in paid if call.closed]
        over = [call.id for call in done if call.closed and call.report.ended]
        try:
            if served or paid:
                await self._store.write(served, paid, over, now() + lease)
        except BaseException:
            self._unstored |= changed
            raise
        for call in done:
            del (self._served if self._served.get(call.id) is call else self._paid)[call.id]

    @property
    def _busy(self) -> bool:
        return bool(self._payers or self._served or self._paid)

    def _heard(self) -> None:
        if self._busy:
            self._news.set()

    def _follow(self, calls: dict[str, Call], call: Call) -> None:
        calls[call.id] = call
        call.listeners.add(lambda: self._changed(call))

    def _changed(self, call: Call) -> None:
        self._unstored.add(call)
        self._news.set()

    async def _read(self) -> None:
        if not self._busy:
            return
        followed = [call for call in (*self._served.values(), *self._paid.values()) if call not in self._unstored]
        found = await self._store.read([call.id for call in followed], list(self._payers))
        rows = {row.id: row for row in found}
        for call in followed:
            if self._served.get(call.id) is call:
                _hear_payer(call, rows.get(call.id))
            else:
                _hear_server(call, rows.get(call.id))
        for row in found:
            waits = row.verdict is None and not row.closed and row.report == Report() and row.expires_at > now()
            if waits and row.id not in self._paid and (payer := self._payers.get(row.task_id)):
                call = Call(row.task_id, row.request, row.id)
                self._follow(self._paid, call)
                payer(call)


def _hear_payer(call: Call, row: StoredCall | None) -> None:
    if row and row.verdict:
        call.decide(row.verdict)
    if row is None or row.closed:
        call.close()


def _hear_server(call: Call, row: StoredCall | None) -> None:
    if row and row.verdict not in (None, call.verdict):
        # An earlier owner of the run answered first, and the take-over has charged its reservation.
        call.tell(Report(ended=True))
    elif row and (row.report.ended or row.expires_at > now()):
        call.tell(row.report)
    else:
        call.tell(Report(ended=True, failed=True, billable=True, request_id=call.report.request_id))
