"""Who speaks next, and who hears it."""

from __future__ import annotations

from abc import ABC, abstractmethod

from isthmus.gateway.errors import Stopped
from isthmus.gateway.kinds.conversation.calls import field_of
from isthmus.gateway.kinds.conversation.card import START
from isthmus.gateway.kinds.conversation.entries import Turn
from isthmus.gateway.kinds.conversation.participants import Seat
from isthmus.gateway.kinds.conversation.turns import Audience, Floor
from isthmus.gateway.tasks.parts import text_of


class Flow(ABC):
    def __init__(self, floor: Floor) -> None:
        self.floor = floor
        self.card = floor.card
        self.members = floor.table.having("member")

    @property
    def opening(self) -> Audience:
        """Who hears the caller's request."""
        return None

    @property
    def finished(self) -> bool:
        return False

    def reopen(self) -> bool:
        """Makes ready to answer a message that came during the last turn, unless that cannot be done."""
        return True

    @abstractmethod
    async def advance(self) -> Turn: ...


class RoundRobin(Flow):
    async def advance(self) -> Turn:
        return await self.floor.take(self.members[self.floor.taken % len(self.members)])


class Selector(Flow):
    _last = -1

    async def advance(self) -> Turn:
        (manager,) = self.floor.table.having("manager")
        choice = await self.floor.consult(manager)
        name = None if choice.failure else field_of(choice.parts, "next") or text_of(choice.parts).strip()
        if name in self.card.members:
            self._last = self.card.members.index(name)
        else:
            self._last = (self._last + 1) % len(self.members)
            why = f" {choice.note}" if choice.failure else ""
            self.floor.warn(
                f'The manager "{manager.agent}" named no member, so turn {self.floor.taken + 1} went to '
                f'"{self.members[self._last].agent}", the next in order.{why}'
            )
        return await self.floor.take(self.members[self._last])


class Panel(Flow):
    @property
    def finished(self) -> bool:
        return self.floor.taken > len(self.members)

    def reopen(self) -> bool:
        return self.floor.table.having("aggregator")[0].model

    async def advance(self) -> Turn:
        (aggregator,) = self.floor.table.having("aggregator")
        if self.floor.taken:
            return await self.floor.take(aggregator)
        turns = await self.floor.take_together(self.members, (aggregator.key,))
        if turns[0].failure and all(turn.failure for turn in turns):
            raise Stopped(turns[0].failure, f'Every member of the panel failed. "{turns[0].speaker}": {turns[0].note}')
        return turns[-1]


class Pipeline(Flow):
    _done = 0

    @property
    def opening(self) -> Audience:
        """A model is told what the work is for. Any other stage would take the request for part of its input."""
        return (self.members[0].key, *(seat.key for seat in self.members if seat.model))

    @property
    def finished(self) -> bool:
        return self._done == len(self.members)

    def reopen(self) -> bool:
        """The stage that ended it speaks again, if it is a model. Any other might act twice."""
        if again := self.members[self._done - 1].model:
            self._done -= 1
        return again

    async def advance(self) -> Turn:
        self._done += 1
        return await self.floor.take(self.members[self._done - 1], self.card.members[self._done : self._done + 1])


class Events(Flow):
    def __init__(self, floor: Floor) -> None:
        super().__init__(floor)
        self._waiting: dict[str, Seat] = {}
        """In order of arrival. One turn takes in everything that is waiting for its member."""

    @property
    def opening(self) -> Audience:
        return self.card.subscribers(START)

    @property
    def finished(self) -> bool:
        return not self._waiting

    async def advance(self) -> Turn:
        if not self._waiting:
            self._wake(START)
        seat = self._waiting.pop(next(iter(self._waiting)))
        turn = await self.floor.take(seat, self.card.subscribers(seat.agent))
        for topic in (*(post.topic for post in turn.posts), seat.agent):
            self._wake(topic)
        self._waiting.pop(seat.key, None)
        return turn

    def _wake(self, topic: str) -> None:
        self._waiting |= {member: self.floor.table.seats[member] for member in self.card.subscribers(topic)}


FLOWS: dict[str, type[Flow]] = {
    "round_robin": RoundRobin,
    "selector": Selector,
    "panel": Panel,
    "pipeline": Pipeline,
    "events": Events,
}
