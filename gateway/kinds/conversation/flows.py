"""Who speaks next, and who hears it."""

from __future__ import annotations

from abc import ABC, abstractmethod

from isthmus.gateway.errors import Stopped
from isthmus.gateway.kinds.conversation.calls import field_of
from isthmus.gateway.kinds.conversation.card import START
from isthmus.gateway.kinds.conversation.entries import Turn
from isthmus.gateway.kinds.conversation.participants import Participant
from isthmus.gateway.kinds.conversation.turns import Audience, TurnTaker
from isthmus.gateway.tasks.parts import text_of


class Flow(ABC):
    """The order of a conversation's turns."""

    def __init__(self, turn_taker: TurnTaker) -> None:
        self.turn_taker = turn_taker
        self.card = turn_taker.card
        self.members = turn_taker.participants.having("member")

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
    """The members speak in turn."""

    async def advance(self) -> Turn:
        return await self.turn_taker.take(self.members[self.turn_taker.taken % len(self.members)])


class Selector(Flow):
    """A manager picks each speaker."""

    _last = -1

    async def advance(self) -> Turn:
        (manager,) = self.turn_taker.participants.having("manager")
        choice = await self.turn_taker.consult(manager)
        name = None if choice.failure else field_of(choice.parts, "next") or text_of(choice.parts).strip()
        if name in self.card.members:
            self._last = self.card.members.index(name)
        else:
            self._last = (self._last + 1) % len(self.members)
            why = f" {choice.note}" if choice.failure else ""
            self.turn_taker.warn(
                f'The manager "{manager.agent}" named no member, so turn {self.turn_taker.taken + 1} went to '
                f'"{self.members[self._last].agent}", the next in order.{why}'
            )
        return await self.turn_taker.take(self.members[self._last])


class Panel(Flow):
    """The members answer at once, and an aggregator merges their answers."""

    @property
    def finished(self) -> bool:
        return self.turn_taker.taken > len(self.members)

    def reopen(self) -> bool:
        return self.turn_taker.participants.having("aggregator")[0].model

    async def advance(self) -> Turn:
        (aggregator,) = self.turn_taker.participants.having("aggregator")
        if self.turn_taker.taken:
            return await self.turn_taker.take(aggregator)
        turns = await self.turn_taker.take_together(self.members, (aggregator.key,))
        if turns[0].failure and all(turn.failure for turn in turns):
            raise Stopped(turns[0].failure, f'Every member of the panel failed. "{turns[0].speaker}": {turns[0].note}')
        return turns[-1]


class Pipeline(Flow):
    """Each member works on the output of the one before."""

    _done = 0

    @property
    def opening(self) -> Audience:
        """A model is told what the work is for. Any other stage would take the request for part of its input."""
        return (self.members[0].key, *(participant.key for participant in self.members if participant.model))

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
        return await self.turn_taker.take(self.members[self._done - 1], self.card.members[self._done : self._done + 1])


class Events(Flow):
    """A member speaks when something is published on one of its topics."""

    def __init__(self, turn_taker: TurnTaker) -> None:
        super().__init__(turn_taker)
        self._waiting: dict[str, Participant] = {}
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
        participant = self._waiting.pop(next(iter(self._waiting)))
        turn = await self.turn_taker.take(participant, self.card.subscribers(participant.agent))
        for topic in (*(post.topic for post in turn.posts), participant.agent):
            self._wake(topic)
        self._waiting.pop(participant.key, None)
        return turn

    def _wake(self, topic: str) -> None:
        self._waiting |= {
            member: self.turn_taker.participants.by_key[member] for member in self.card.subscribers(topic)
        }


FLOWS: dict[str, type[Flow]] = {
    "round_robin": RoundRobin,
    "selector": Selector,
    "panel": Panel,
    "pipeline": Pipeline,
    "events": Events,
}
