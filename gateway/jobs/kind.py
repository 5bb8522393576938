"""What a kind of card must provide. A new kind is a subclass of this and one of `Card`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.config.problems import Key
from isthmus.gateway.errors import NotConnected, Unreachable
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Message, Part
from isthmus.gateway.tasks.states import Completion
from isthmus.gateway.tasks.task import Task

C = TypeVar("C", bound=Card)


class Answer(Struct, frozen=True):
    """How a task that completed ends. `parts` become its artifact `answer`."""

    parts: tuple[Part, ...] = ()
    stop_reason: Completion = "done"
    note: str | Message | None = None
    """For the status message: something the caller should know about the answer, never the answer again."""


class RemoteObserver(Protocol):
    """What a kind tells the core about its remotes."""

    def listed(self, card: Card, tools: Sequence[Ability]) -> None:
        """A server has given all of its tools, those that the card does not expose included."""

    def down(self, card: Card, outage: Unreachable) -> None:
        """A remote could not be asked what it offers. In a task, use `recording_outages`."""


class Kind(ABC, Generic[C]):
    """Performs the tasks of one kind of card. One instance serves all of them in a process."""

    observer: RemoteObserver | None = None
    """The gateway sets it, before any task."""

    @abstractmethod
    async def perform(self, job: Job, card: C) -> Answer:
        """Does the task, from the top again after every pause or crash. Raises `Stopped` to fail it.

        Being canceled means either that the task is over, in which case `abandon` is called next, or that it will be
        resumed later, perhaps elsewhere. `job.info.suspending` tells which.
        """

    def missing(self, card: C) -> str | None:
        """What this process lacks to run `card`, as a sentence that says how to supply it."""
        return None

    def first_step(self, card: C) -> str | None:
        """The key that `perform` would `Steps.begin` right now, with nothing to wait for first.

        A root's is then stored with the task, which saves a flush to disk.
        """
        return None

    async def route(
        self, card: C, caller: Caller, message: Message, allows: Callable[[str], bool]
    ) -> tuple[str | None, Message]:
        """For a card that has tools: the tool that `message` asks for, and the message to give it.

        It comes before policy, so that `card.tool` rules hold however the tool was named. Raises `Invalid`.
        If the tools cannot be learned, return None: `perform` must then fail the task without calling any.
        `allows` says whether the sender may know of a `card.tool`.
        """
        return None, message

    async def settle(self, card: C, caller: Caller, tool: str, message: Message) -> Message:
        """For a task that names its tool: the message as the tool will get it, to be stored and judged by policy.

        A message that does not fit is returned as it is, for `perform` to refuse.
        """
        return message

    async def abilities(self, card: C, caller: Caller | None, *, patient: bool = False) -> list[Ability]:
        """What the remote offers `caller`. Raises `Stopped` if that cannot be learned: soon, unless `patient`."""
        return []

    async def reach(self, card: C, caller: Caller | None) -> None:
        """Shows that the remote is up now, which a remembered list of abilities does not. Raises `Stopped`."""
        await self.abilities(card, caller, patient=True)

    def named(self, card: C) -> Mapping[Key, str]:
        """Each agent or glob of agents in the card, by its place, to be checked against the tools that servers have."""
        return card.calls()

    @contextmanager
    def reporting_outages(self, card: C) -> Iterator[None]:
        try:
            yield
        except Unreachable as outage:
            if self.observer:
                self.observer.down(card, outage)
            raise

    async def probe(self, card: C) -> None:
        """For `isthmus check --live`: loads or reaches the agent without giving it a task. Raises `Stopped`."""
        if card.remote:
            with suppress(NotConnected):
                await self.reach(card, None)

    async def abandon(self, card: C, task: Task, steps: Mapping[str, Json]) -> None:
        """Tells the remote that a task was canceled or cut off. It may be called twice, and in any process."""
        return

    async def close(self) -> None:
        return
