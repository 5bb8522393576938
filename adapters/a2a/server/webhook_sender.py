"""Posting to webhooks: in order, at least once, and from one process at a time."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from isthmus.adapters.a2a.server.webhook_registry import unsealed
from isthmus.adapters.a2a.wire.notifications import notification
from isthmus.adapters.a2a.wire.requests import PushConfig
from isthmus.adapters.http.back_off import back_off
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.signals import set_within
from isthmus.gateway.storage.webhooks import Due, Webhook, WebhookStore
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.task import Task

log = logging.getLogger(__name__)

ATTEMPTS = 16
POST_SECONDS = 10
CLAIM = 2 * POST_SECONDS * SECOND
"""After this, the process that claimed a webhook is taken to have died."""
PACE = SECOND // 4
"""The least time between two reports on a task that is still working."""
AT_ONCE = 512
AT_ONCE_FOR_A_CALLER = 128
AT_ONCE_IN_A_LANE = 32
_BREATH = 0.05
_LONGEST_SLEEP = 30 * SECOND
_GONE = 410


class _Undelivered(Exception):
    """A post that the receiver did not take."""

    def __init__(self, cause: str, *, permanent: bool, retry_after: int | None = None) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.retry_after = retry_after or 0


class WebhookSender:
    """Claims the webhooks that are behind their tasks' logs, and posts what they have missed."""

    def __init__(self, services: Services, webhooks: WebhookStore, vault: Vault, outbound: Outbound) -> None:
        self._services = services
        self._webhooks = webhooks
        self._vault = vault
        self._outbound = outbound
        self._news = asyncio.Event()
        self._busy: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._lanes: Counter[str] = Counter()
        self._callers: Counter[str] = Counter()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._services.listeners.append(lambda _: self._news.set())
        self._services.store.on_change(self._news.set)
        dispatcher = asyncio.create_task(self._dispatch())
        try:
            yield
        finally:
            work = [dispatcher, *self._busy.values()]
            for each in work:
                each.cancel()
            await asyncio.wait(work, timeout=3)

    async def _dispatch(self) -> None:
        while True:
            self._news.clear()
            sleep = SECOND
            try:
                sleep = await self._start_due()
            except Unavailable:
                pass
            except Exception:
                log.exception("Could not look for webhooks that are due")
            # However many writes there are, they cost one query a breath.
            await asyncio.sleep(_BREATH)
            await set_within(self._news, sleep / SECOND - _BREATH)

    async def _start_due(self) -> int:
        """Returns how long it is until more will be due. A delivery that ends is news, so none need be waited for."""
        full = [lane for lane, count in self._lanes.items() if count >= AT_ONCE_IN_A_LANE]
        busy = [caller for caller, count in self._callers.items() if count >= AT_ONCE_FOR_A_CALLER]
        for due in await self._webhooks.soonest(AT_ONCE, full, busy):
            if (wait := due.at - now()) > 0:
                return min(wait, _LONGEST_SLEEP)
            key = (due.task_id, due.id)
            if self._lanes[due.lane] >= AT_ONCE_IN_A_LANE or self._callers[due.caller] >= AT_ONCE_FOR_A_CALLER:
                self._news.set()  # These may have crowded others out of the page.
            elif key not in self._busy and len(self._busy) < AT_ONCE:
                self._lanes[due.lane] += 1
                self._callers[due.caller] += 1
                self._busy[key] = asyncio.create_task(self._attend(due))
        return _LONGEST_SLEEP

    async def _attend(self, due: Due) -> None:
        try:
            if webhook := await self._webhooks.claim(due, now() + CLAIM):
                try:
                    outcome = await self._deliver(webhook)
                except asyncio.CancelledError:
                    await self._webhooks.release(webhook, 0)
                    raise
                await self._webhooks.release(*outcome)
        except Unavailable:
            await asyncio.sleep(1)
        except Exception:
            log.exception("A webhook's delivery broke off, and will be tried again", extra={"task_id": due.task_id})
        finally:
            del self._busy[due.task_id, due.id]
            self._lanes -= Counter([due.lane])
            self._callers -= Counter([due.caller])
            self._news.set()

    async def _deliver(self, webhook: Webhook) -> tuple[Webhook, int]:
        """Makes one attempt. Returns the webhook as it is to be stored, and the time before which it is not due."""
        if (task := await self._services.store.task(webhook.task_id)) is None:
            await self._webhooks.delete(webhook.task_id, webhook.id)
            return webhook, 0
        task, changed = await self._next_report(task, webhook.delivered)
        try:
            if changed:
                await self._post(unsealed(self._vault, webhook), task)
        except _Undelivered as failure:
            attempts = webhook.attempts + 1
            if attempts < ATTEMPTS and not failure.permanent:
                wait = max(back_off(attempts), failure.retry_after * SECOND)
                return replace(webhook, attempts=attempts), now() + wait
            log.warning("Gave up on a webhook at attempt %d. %s", attempts, failure, extra={"task_id": task.id})
        return replace(webhook, delivered=task.seq, attempts=0), now() + PACE if task.state.running else 0

    async def _next_report(self, task: Task, delivered: int) -> tuple[Task, bool]:
        """The task at its next pause or ending, none of which is skipped, or else as it is now; and if that is news."""
        changed = False
        for entry in await self._services.store.entries(task.id, delivered, task.seq):
            if isinstance(status := entry.event, Status):
                if not status.state.running:
                    return replace(task, seq=entry.seq, status=status, usage=status.usage, updated_at=entry.at), True
                changed = True
        return task, changed or (task.seq > delivered and not task.state.running)

    async def _post(self, config: PushConfig | None, task: Task) -> None:
        if config is None:
            raise _Undelivered("It was sealed with another secret key.", permanent=True)
        headers, body = notification(config, (await self._services.store.views([task]))[0])
        try:
            async with self._outbound.request(
                "POST", config.url, headers, body, guarded=True, max_bytes=0, total_seconds=POST_SECONDS
            ) as response:
                if not 200 <= response.status < 300:
                    cause, gone = f"It answered with HTTP {response.status}.", response.status == _GONE
                    raise _Undelivered(cause, permanent=gone, retry_after=response.retry_after)
        except HttpError as error:
            raise _Undelivered(str(error), permanent=error.permanent) from None
