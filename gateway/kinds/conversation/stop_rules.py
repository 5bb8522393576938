"""Says after each turn whether the conversation is over, and steps in when it is going nowhere."""

from __future__ import annotations

from collections import defaultdict, deque

from isthmus.gateway.kinds.conversation import prompts
from isthmus.gateway.kinds.conversation.calls import field_of
from isthmus.gateway.kinds.conversation.entries import Ending, Turn
from isthmus.gateway.kinds.conversation.similarity import ONE_VOICE, Phrases, defers, phrases, similarity
from isthmus.gateway.kinds.conversation.turns import TurnTaker
from isthmus.gateway.kinds.conversation.verdicts import AGREED
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import Text, digest, files_of, wording

REPEAT = 0.9
"""From this similarity on, a turn repeats one of its speaker's own."""
_REMEMBERED = 3
_FEWEST_PHRASES = 8
"""Shorter turns are alike by chance."""


class StopRules:
    """Applies a card's `stop` rules, and detects stalls."""

    def __init__(self, turn_taker: TurnTaker) -> None:
        self._turn_taker = turn_taker
        self._card = turn_taker.card
        self._recent: defaultdict[str, deque[Phrases]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        self._reminded: set[str] = set()
        self.restart()

    def restart(self) -> None:
        """The caller has spoken, so what was agreed or going nowhere may no longer be."""
        self._agreed: set[str] = set()
        self._idle = 0
        self._nudged = False

    async def after(self, turn: Turn) -> Ending | None:
        return self._verdict(turn) or await self._judgement() or await self._stall(turn)

    def _verdict(self, turn: Turn) -> Ending | None:
        for rule in self._card.keywords:
            if rule.member == turn.participant and rule.keyword in turn.verdicts:
                return Ending("keyword", turn.speaker, rule.keyword)
        self._agreed = self._agreed | {turn.participant} if AGREED in turn.verdicts else set()
        return Ending("consensus", turn.speaker) if self._agreed.issuperset(self._card.members) else None

    async def _judgement(self) -> Ending | None:
        for judge in self._turn_taker.participants.having("judge"):
            ruling = await self._turn_taker.consult(judge)
            done, reason = field_of(ruling.parts, "done"), field_of(ruling.parts, "reason")
            if ruling.failure or not isinstance(done, bool):
                warning = f'The judge "{judge.agent}" gave no ruling on turn {self._turn_taker.taken}. {ruling.note}'
                self._turn_taker.warn(warning.strip())
            elif done:
                return Ending("judge", judge.agent, " ".join(reason.split()) if isinstance(reason, str) else "")
        return None

    async def _stall(self, turn: Turn) -> Ending | None:
        if self._card.one_pass:
            return None
        text, said = await offload(turn, _content, turn)
        self._compare_voices(turn, said)
        repeats = any(similarity(said, before) >= REPEAT for before in self._recent[turn.participant])
        self._recent[turn.participant].append(said)
        self._idle = self._idle + 1 if repeats or (defers(text) and not turn.verdicts) else 0
        if self._idle < max(len(self._card.members), 2):
            return None
        if self._nudged:
            return Ending("stalled")
        self._idle, self._nudged = 0, True
        self._turn_taker.warn(f"By turn {turn.number} the members were only deferring or repeating. They were nudged.")
        for participant in self._turn_taker.participants.having("member"):
            self._turn_taker.tell(participant, prompts.NUDGE)
        return None

    def _compare_voices(self, turn: Turn, said: Phrases) -> None:
        if len(said) < _FEWEST_PHRASES or turn.participant in self._reminded:
            return
        for other, recent in self._recent.items():
            if other != turn.participant and recent and (alike := similarity(said, recent[-1])) >= ONE_VOICE:
                self._reminded.add(turn.participant)
                self._turn_taker.tell(self._turn_taker.participants.by_key[turn.participant], prompts.REMINDER)
                self._turn_taker.warn(
                    f'Turn {turn.number} ("{turn.speaker}") is {alike:.0%} the same as the last from "{other}": their '
                    "roles may be collapsing into one voice."
                )
                return


def _content(turn: Turn) -> tuple[str, Phrases]:
    """All that it said, published and wrote, and the phrases by which that is compared."""
    parts = [*turn.parts, *(part for post in turn.posts for part in post.parts)]
    parts += [Text(write.text) for write in turn.writes]
    text, files = wording(parts), files_of(parts)
    # Only the same files can be a repeat, whatever is said with them.
    return text, phrases(digest(text, files) if files else text)
