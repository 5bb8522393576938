"""What each card in a conversation has heard and said. Histories only grow, so that prompts stay cached."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.agents.card import Card
from isthmus.gateway.jobs.history import REMEMBERED
from isthmus.gateway.jobs.room import size_of
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import (
    ConversationEntry,
    Heard,
    Role,
    Summary,
    Turn,
    Write,
    signed,
)
from isthmus.gateway.models.summaries import HEADING
from isthmus.gateway.tasks.parts import GATEWAY, File, Message, Part, Text, wording

_BYTES_IN_A_TOKEN = 4
_FILE_TOKENS = 2_000
"""What a picture or a PDF counts as."""
_KEPT = 2
"""The messages that a summary leaves as they are: the latest exchange."""


def note(text: str) -> Text:
    """The gateway's own words. They are trusted, so they hold nothing but what the operator's cards say."""
    return Text(text, sender=GATEWAY)


def participant_key(role: Role, agent: str) -> str:
    return agent if role == "member" else f"{role}:{agent}"


def for_remote(parts: Sequence[Part], duties: str, *, bare: bool) -> list[Part]:
    """A remote agent gets text that has a `sender` quoted under a label. With `bare`, one sender's goes as it is."""
    bare = bare and len({part.sender for part in parts}) == 1
    named = [(part, part.sender or "caller") for part in (*parts, *([note(duties)] if duties else ()))]
    return [
        replace(part, sender=None if bare else sender, metadata={**(part.metadata or {}), "sender": sender})
        for part, sender in named
    ]


class Recollection(Struct, frozen=True):
    """A participant's state, as a checkpoint stores it."""

    history: list[Message]
    pending: list[Part]
    tokens: int
    foldable: int
    latest: int


@dataclass
class Participant:
    """One card in one role, with what it has heard and said."""

    agent: str
    role: Role
    kind: type[Card]
    history: list[Message] = field(default_factory=list)
    pending: list[Part] = field(default_factory=list)
    """What it has not been shown yet."""
    _tokens: int = 0
    _foldable: int = 0
    """The tokens that a summary would stand for."""
    _latest: int = 0
    _request_at: int = 0
    """Where the caller's latest request is in the history. It is never summarised."""

    @property
    def key(self) -> str:
        return participant_key(self.role, self.agent)

    @property
    def model(self) -> bool:
        return self.kind.is_model

    @property
    def recollection(self) -> Recollection:
        """A model's history is bounded by its summaries. Another agent's is bounded here, as a context's is."""
        history = self.history if self.model else self.history[-2 * REMEMBERED :]
        return Recollection(history, self.pending, self._tokens, self._foldable, self._latest)

    def restore(self, kept: Recollection) -> None:
        self.history, self.pending = list(kept.history), list(kept.pending)
        self._tokens, self._foldable, self._latest = kept.tokens, kept.foldable, kept.latest

    def hear(self, parts: Iterable[Part], topic: str | None = None) -> None:
        if topic and self.model:
            self.pending.append(note(f'On the topic "{topic}":'))
        self.pending += (
            replace(part, metadata={**(part.metadata or {}), "topic": topic}) if topic else part for part in parts
        )

    def begin(self, *, afresh: bool) -> None:
        """A new request has come, so a summary may now stand for the earlier ones too."""
        self._request_at = len(self.history)
        self._latest = sum(_size(message.parts) for message in self.history[-_KEPT:]) if self.model else 0
        self._foldable = self._tokens - self._latest
        if afresh and not self.model:
            self.pending = []

    def spoke(self, turn: Turn) -> None:
        shown, reply = _size([*self.pending, *turn.notes, *turn.asked]), _size(turn.parts)
        self._tokens += shown + reply
        self._foldable += self._latest
        self._latest = reply + shown * (len(self.history) != self._request_at)
        self.history += [
            Message("user", (*self.pending, *turn.notes, *turn.asked), ""),
            Message("agent", turn.parts, ""),
        ]
        self.pending = []

    def outgrown(self, threshold: int) -> bool:
        """A summary must be worth its price, or a long request would have one written before every turn."""
        return self.model and self._tokens > threshold and self._foldable * 2 >= threshold

    @property
    def old(self) -> list[Part]:
        """What a summary is written from. Pictures and PDFs are only named: together they may cost more than a cap."""
        return [
            _named(part)
            for message in self.history[:-_KEPT]
            for part in (message.parts if message.role == "user" else signed(message.parts, self.agent))
            if part.sender != GATEWAY
        ]

    def summarised(self, summary: Summary) -> None:
        self._foldable = 0
        if summary.parts:
            cut = len(self.history) - _KEPT
            head = [self.history[self._request_at]] if self._request_at < cut else []
            self._request_at = 0 if head else self._request_at - cut + 1
            heading = note(HEADING)
            self.history = [*head, Message("user", (heading, *summary.parts), ""), *self.history[cut:]]
            self._tokens = sum(_size(message.parts) for message in self.history)


def _named(part: Part) -> Part:
    """A file that is not text, by its name alone."""
    return Text(wording([part]), sender=part.sender) if isinstance(part, File) and part.text is None else part


def _size(parts: Sequence[Part]) -> int:
    files = [part.text for part in parts if isinstance(part, File)]
    written = sum(map(size_of, (wording(parts), *filter(None, files))))
    return written // _BYTES_IN_A_TOKEN + _FILE_TOKENS * files.count(None)


class Participants:
    """The participants and the scratchpad, as the entries so far leave them."""

    def __init__(self, card: ConversationCard, kinds: dict[str, type[Card]]) -> None:
        roles: list[tuple[Role, str | None]] = [("member", member) for member in card.members]
        roles += [("aggregator", card.aggregator), ("manager", card.manager)]
        roles += [("judge", judge) for judge in card.judges]
        self.by_key = {
            participant_key(role, agent): Participant(agent, role, kinds[agent]) for role, agent in roles if agent
        }
        self.scratchpad: dict[str, Write] = {}
        self._card = card
        self._failed: list[Turn] = []

    def restore(self, kept: dict[str, Recollection], scratchpad: dict[str, Write]) -> None:
        self.scratchpad = scratchpad
        for key in kept.keys() & self.by_key.keys():
            self.by_key[key].restore(kept[key])

    def set_aside_what_failed(self) -> None:
        """Between tasks. What a model refused, and files that it could not read, would fail every later task too."""
        failed, self._failed = self._failed, []
        refusers = {turn.participant for turn in failed if turn.failure == "refusal"}
        for key, participant in self.by_key.items() if failed else ():
            if participant.model:
                parts = [] if key in refusers else participant.pending
                participant.pending = [_named(part) for part in parts if part.sender or not refusers]

    def having(self, role: Role) -> list[Participant]:
        return [participant for participant in self.by_key.values() if participant.role == role]

    def apply(self, entry: ConversationEntry) -> None:
        if isinstance(entry, Heard) and entry.opening:
            self.set_aside_what_failed()
        elif isinstance(entry, Turn) and entry.number and entry.failure in ("refusal", "error"):
            speaker = self.by_key.get(entry.participant)
            self._failed += [entry] if speaker and speaker.model else []
        match entry:
            case Heard():
                for participant in self.by_key.values() if entry.opening else ():
                    participant.begin(afresh=self._card.one_pass)
                for participant in self._audience(entry.to):
                    participant.hear(entry.parts)
            case Summary() if entry.participant in self.by_key:
                self.by_key[entry.participant].summarised(entry)
            case Turn(failure=None):
                self._spoken(entry)
            case Turn(number=number) if number:
                for participant in self.having("aggregator"):
                    if participant.model and participant.key != entry.participant:
                        participant.hear(
                            [note(f'"{entry.speaker}" failed, so its answer is missing. Say so in yours.')]
                        )

    def _spoken(self, turn: Turn) -> None:
        if turn.participant in self.by_key:  # The card may have been edited since an earlier task.
            self.by_key[turn.participant].spoke(turn)
        if not turn.number:
            return
        for participant in self._audience(turn.to, overheard=not turn.whispered):
            if participant.key != turn.participant:
                if turn.whispered and participant.model:
                    participant.hear([note(f"Only {', '.join(turn.to or ())} can hear the next message.")])
                participant.hear(turn.parts)
        for post in turn.posts:
            for participant in self._audience(self._card.subscribers(post.topic)):
                if participant.key != turn.participant:
                    participant.hear(post.parts, post.topic)
        self.scratchpad = written(self.scratchpad, turn.writes)

    def _audience(self, to: Sequence[str] | None, *, overheard: bool = True) -> list[Participant]:
        return [
            participant
            for key, participant in self.by_key.items()
            if to is None or key in to or (overheard and participant.role in ("manager", "judge"))
        ]


def written(scratchpad: dict[str, Write], writes: Iterable[Write]) -> dict[str, Write]:
    sections = scratchpad | {write.title: write for write in writes}
    return {title: section for title, section in sections.items() if section.text}
