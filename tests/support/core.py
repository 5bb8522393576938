"""A whole gateway in the test's own process, on a real database, driven through the calls that every protocol uses."""

import asyncio
import time
from contextlib import asynccontextmanager

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import Message, Text
from isthmus.wiring.core import assembled
from isthmus.wiring.files import load_home
from tests.support.homes import write_home

ALICE = Caller("alice")
ADMIN = Caller("root", admin=True)


class Core:
    def __init__(self, parts):
        self.parts = parts
        self.gateway = parts.gateway
        self.tasks = parts.gateway.tasks

    async def start(self, agent, *parts, caller=ALICE, **request):
        message = Message("user", tuple(Text(part) if isinstance(part, str) else part for part in parts or ["Hello"]))
        return await self.tasks.send(caller, Request(agent=agent, message=message, **request))

    async def run(self, agent, *parts, **request):
        """The task once it has ended or paused."""
        return await self.tasks.wait(await self.start(agent, *parts, **request), 90)

    async def reply(self, view, *parts, caller=ALICE):
        return await self.run(None, *parts, caller=caller, task_id=view.task.id)

    async def decide(self, view, approved=True, approver=ADMIN, **terms):
        await self.gateway.approvals.decide(approver, view.task.status.waiting.approval.id, approved, **terms)
        return await self.settled(view)

    async def settled(self, view):
        return await self.tasks.wait(await self.tasks.get(view.task.caller, view.task.id), 90)

    def edit(self, **policies):
        """Writes policies, and puts them in force at once."""
        home = self.gateway.home
        write_home(home.path, policies=policies)
        home.catalog = load_home(home.path).catalog

    async def children(self, view):
        return await self.gateway.services.store.children(view.task.id)


@asynccontextmanager
async def core(path, cards=(), policies=(), settings=None):
    async with assembled(load_home(write_home(path, cards, policies, settings))) as parts:
        yield Core(parts)


def outcome(view):
    return view.task.state.value, view.task.status.stop_reason


async def until(probe, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)
    return value
