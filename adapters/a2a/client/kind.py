"""The `a2a` kind."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import partial

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.delivery import ATTEMPTS, LONGEST_WAIT, sent
from isthmus.adapters.a2a.client.discovery import FETCH_SECONDS, Discovery
from isthmus.adapters.a2a.client.failures import delay, explained, passing, stopped
from isthmus.adapters.a2a.client.late_requests import LateRequests
from isthmus.adapters.a2a.client.link import Link
from isthmus.adapters.a2a.client.metering import Metering
from isthmus.adapters.a2a.client.relay import Relay
from isthmus.adapters.a2a.client.remote import REQUEST_FAILURES, Remote
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.remote_cards import RemoteCard
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies
from isthmus.adapters.a2a.wire.requests import Cancel, Get
from isthmus.adapters.http.access import Access
from isthmus.adapters.http.credentials import Credentials
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.cache import Cache
from isthmus.gateway.errors import Stopped, Unreachable
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.jobs.outages import recording_outages
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.task import Task

log = logging.getLogger(__name__)

HEALTH_SECONDS = 10
"""How old a card may be and still show that its agent is up."""
PATIENCE_SECONDS = 5
STOPPING_POLL = 0.25
MOST_KNOWN = 4096
"""Agent Cards in memory. A card that tells callers apart has one for each."""


class A2AKind(Kind[A2ACard]):
    """Performs a task by relaying it to a remote agent."""

    def __init__(self, home: Home, credentials: Credentials) -> None:
        self._home = home
        self._credentials = credentials
        self._late_requests = LateRequests()
        self._metering = Metering(self._late_requests, self._stop_remote)
        self._remotes: Cache[Hashable, tuple[Remote, Discovery]] = Cache(MOST_KNOWN)
        """The least recently used come first."""

    async def perform(self, job: Job, card: A2ACard) -> Answer:
        job.guard.own_secrets = partial(self._credentials.sent_tokens, card, job.info.task.caller)
        remote, discovery = await self._remote(card, job.info.task.caller)
        with recording_outages(job):
            return await Relay(job, remote, discovery, self._late_requests, self._metering).run()

    def missing(self, card: A2ACard) -> str | None:
        return self._credentials.missing(card)

    def first_step(self, card: A2ACard) -> str | None:
        known = None if card.per_caller else self._remotes.get((card.digest, None))
        return sent(0) if known and known[1].sure and not (card.safe_to_repeat or card.metered) else None

    async def describe(self, card: A2ACard, seconds: float, caller: Caller | None = None) -> RemoteCard:
        """The remote's own card. Raises `Stopped` if it cannot be had within `seconds`."""
        try:
            async with asyncio.timeout(seconds):
                _, discovery = await self._remote(card, caller)
                return await discovery.card(HEALTH_SECONDS)
        except TimeoutError:
            late = f"did not send its Agent Card within {seconds:g} s."
            raise Unreachable(f'"{card.name}" {late}', f"It {late}") from None
        except REQUEST_FAILURES as failure:
            raise stopped(failure, explained(card, failure)) from None

    async def abilities(self, card: A2ACard, caller: Caller | None, *, patient: bool = False) -> list[Ability]:
        with self.reporting_outages(card):
            skills = (await self.describe(card, FETCH_SECONDS if patient else PATIENCE_SECONDS, caller)).skills
        return [Ability(name=skill.id, title=skill.name, description=skill.description) for skill in skills]

    async def abandon(self, card: A2ACard, task: Task, steps: Mapping[str, Json]) -> None:
        if not await self._cancel(card, task, Link.stored(steps)):
            await self._cancel(card, task, await self._late_requests.late_link(task.id))

    async def close(self) -> None:
        await self._metering.close()
        await self._late_requests.close()
        for _, discovery in self._remotes.values():
            await discovery.close()

    async def _cancel(self, card: A2ACard, task: Task, link: Link | None) -> bool:
        """False if there is no such remote task, at least not yet."""
        if link is None or link.task_id is None or link.route.interface.protocol_version == "plain":
            return False
        interface = link.route.interface
        for failures in range(1, ATTEMPTS + 1):
            try:
                remote, _ = await self._remote(card, task.caller)
                replies = Replies(interface.protocol_version, remote.limits.json_depth)
                _, stream = await remote.call(interface, Cancel(link.task_id), replies, None)
                if stream:
                    await stream.close()
                return True
            except Stopped:
                break
            except REQUEST_FAILURES as failure:
                fault = failure.fault if isinstance(failure, RemoteError) else None
                if fault in (Fault.TASK_NOT_FOUND, Fault.TASK_NOT_CANCELABLE):
                    return fault is Fault.TASK_NOT_CANCELABLE
                if not passing(failure) or failures == ATTEMPTS:
                    break
                await asyncio.sleep(min(delay(failure, failures), LONGEST_WAIT))
        log.warning('"%s" did not take the cancel, and may still be working.', card.name, extra={"task_id": task.id})
        return True

    async def _stop_remote(self, card: A2ACard, task: Task, link: Link) -> None:
        """An agent that cannot be asked is taken to have stopped. One that will not cancel is waited for."""
        interface, canceled = link.route.interface, False
        with suppress(*REQUEST_FAILURES, Stopped):
            remote, _ = await self._remote(card, task.caller)
            while link.task_id:
                replies = Replies(interface.protocol_version, remote.limits.json_depth)
                update, stream = await remote.call(interface, Get(link.task_id, None), replies, None)
                if stream:
                    await stream.close()
                if not (update.state and update.state.running):
                    return
                if canceled:
                    await asyncio.sleep(STOPPING_POLL)
                else:
                    canceled = True
                    await self._cancel(card, task, link)

    async def _remote(self, card: A2ACard, caller: Caller | None) -> tuple[Remote, Discovery]:
        """Raises `Stopped` if the caller has no credential for it."""
        key = (card.digest, await self._credentials.identity(card, caller))
        if (known := self._remotes.get(key)) is None:
            remote = Remote(card, self._home, Access(self._credentials, card, caller))
            known = self._remotes.keep(key, (remote, Discovery(remote)))
        return known
