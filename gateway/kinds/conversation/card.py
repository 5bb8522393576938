"""The card of a conversation: who takes part, in what order, what ends it, and what can be wrong with that."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.config.problems import Finding, Key, quoted, suggestion
from isthmus.gateway.config.values import AnyCase, Conflict, Count, Filled, Flag, Name, Names, Section, Several
from isthmus.gateway.kinds.conversation.similarity import ONE_VOICE, phrases, similarity
from isthmus.gateway.names import card_of, covers
from isthmus.gateway.phrases import counted

USUAL_TURNS = 8
START = "start"
"""The topic on which the caller's message is published."""


class KeywordStop(Section):
    keyword: Name = Field(description="Ends the conversation when it is the whole first or last line or sentence.")
    member: Name = Field(alias="from", description="The member whose keyword counts.")


class ConsensusStop(Section):
    consensus: Flag = Field(description="`true` ends the conversation when every member agrees.")

    @field_validator("consensus")
    @classmethod
    def _is_on(cls, consensus: bool) -> bool:
        if not consensus:
            raise ValueError("can only be true. To do without it, remove the rule.")
        return consensus


class JudgeStop(Section):
    judge: Name = Field(description="A card that reads the turns and says when the conversation is done.")


def _rule(value: object) -> str:
    keys = type(value).model_fields if isinstance(value, Section) else value if isinstance(value, dict) else ()
    return next((f"<{key}>" for key in ("consensus", "judge") if key in keys), "<keyword>")


Stop = Annotated[
    Annotated[KeywordStop, Tag("<keyword>")]
    | Annotated[ConsensusStop, Tag("<consensus>")]
    | Annotated[JudgeStop, Tag("<judge>")],
    Discriminator(_rule),
]


class Gate(Section):
    tool: Name = Field(description="The card or `card.tool` that is held. Its card must be `internal`.")
    approver: Name = Field(description="The member that must approve each call, arguments included.")


class ConversationCard(Card):
    """Other cards, talking."""

    output = "model"
    listens = True
    answer_only = True

    kind: Literal["conversation"] = "conversation"
    members: Annotated[Names, Filled] = Field(description="The cards that take part, in speaking order.")
    flow: Annotated[Literal["round_robin", "selector", "panel", "pipeline", "events"], AnyCase] = Field(
        default="round_robin",
        description="`round_robin`: in turn. `selector`: `manager` picks each speaker. `panel`: all at once, merged "
        "by `aggregator`. `pipeline`: each gets the last one's output. `events`: by the topics in `subscribe`.",
    )
    max_turns: Count | None = Field(
        default=None,
        description="The most turns. One turn is one member speaking once. Default: 8, or all that a panel or "
        "pipeline needs.",
    )
    stop: Several[Stop] = Field(
        default=(), description="Rules that end it sooner, each a `keyword` with `from`, a `consensus` or a `judge`."
    )
    answer_from: Name | None = Field(
        default=None,
        description="The member whose last substantive turn is the result. Default: the last to make one, passing "
        "over those after the first member that have a `keyword`.",
    )
    manager: Name | None = Field(default=None, description="The card that picks each speaker. Only with `selector`.")
    aggregator: Name | None = Field(default=None, description="The card that merges the answers. Only with `panel`.")
    subscribe: dict[Name, Annotated[Names, Filled]] = Field(
        default={},
        description="Each member's topics. The caller's message is published on `start`, and each turn on its "
        "speaker's name. Only with `events`.",
    )
    scratchpad: Flag = Field(
        default=False, description="Gives members shared notes, which are returned with the result."
    )
    whisper: Flag = Field(default=False, description="Lets a member address only some of the others.")
    sign_off: Flag = Field(default=False, description="Holds the result until an approver accepts it.")
    gates: Several[Gate] = Field(default=(), description="Tools that are held until a member approves the exact call.")
    summarize_after_tokens: Count = Field(
        default=60_000, description="Once a model has heard about this much, its old turns are summarised."
    )
    summarizer: Name | None = Field(
        default=None, description="The card that writes those summaries. Default: each model its own."
    )

    @model_validator(mode="after")
    def _keys_fit_the_flow(self) -> Self:
        for key, flow in (("manager", "selector"), ("aggregator", "panel"), ("subscribe", "events")):
            if self.flow == flow and not getattr(self, key):
                raise Conflict("flow", f'is {flow}, which needs the key "{key}".')
            if self.flow != flow and getattr(self, key):
                raise Conflict(key, f'is only used with "flow: {flow}", and the flow is {self.flow}.')
        if self.subscribe and START not in self.topics:
            raise Conflict("subscribe", 'has nobody on the topic "start", where the caller\'s message is published.')
        if self.flow == "panel" and self.stop:
            raise Conflict("stop", "is not used by a panel, which ends when its aggregator has spoken.")
        if self.whisper and self.flow not in ("round_robin", "selector"):
            raise Conflict("whisper", f'is not used with "flow: {self.flow}", which decides who hears what.')
        if self.turn_limit < self._fewest_turns:
            raise Conflict("max_turns", f"is too low: this {self.flow} takes {self._fewest_turns} turns.")
        return self

    @property
    def _fewest_turns(self) -> int:
        return {"panel": len(self.members) + 1, "pipeline": len(self.members)}.get(self.flow, 1)

    @property
    def one_pass(self) -> bool:
        """Whether each member works once on its input, rather than talking with the others."""
        return self.flow in ("panel", "pipeline")

    @property
    def turn_limit(self) -> int:
        return self.max_turns or max(USUAL_TURNS, self._fewest_turns)

    @property
    def keywords(self) -> list[KeywordStop]:
        return [rule for rule in self.stop if isinstance(rule, KeywordStop)]

    @property
    def judges(self) -> list[str]:
        return [rule.judge for rule in self.stop if isinstance(rule, JudgeStop)]

    @property
    def seeks_consensus(self) -> bool:
        return any(isinstance(rule, ConsensusStop) for rule in self.stop)

    def subscribers(self, topic: str) -> tuple[str, ...]:
        return tuple(member for member in self.members if topic in self.subscribe.get(member, ()))

    @property
    def topics(self) -> list[str]:
        return sorted({topic for topics in self.subscribe.values() for topic in topics})

    def calls(self) -> dict[Key, str]:
        calls: dict[Key, str] = {("members", at): name for at, name in enumerate(self.members)}
        calls |= {(key,): name for key in ("manager", "aggregator", "summarizer") if (name := getattr(self, key))}
        calls |= {("stop", at, "judge"): rule.judge for at, rule in enumerate(self.stop) if isinstance(rule, JudgeStop)}
        return calls

    @property
    def summary(self) -> str:
        return f"{self.kind}, {self.flow.replace('_', ' ')}, up to {counted(self.turn_limit, 'turn')}"

    def check(self, roster: Roster) -> Iterator[Finding]:
        yield from _check_members(self)
        yield from _check_gates(self, roster)
        yield from _check_voices(self, roster)


def _check_members(card: ConversationCard) -> Iterator[Finding]:
    named: dict[Key, str] = {("subscribe", member): member for member in card.subscribe}
    named |= {("stop", at, "from"): rule.member for at, rule in enumerate(card.stop) if isinstance(rule, KeywordStop)}
    named |= {("gates", at, "approver"): gate.approver for at, gate in enumerate(card.gates)}
    named |= {("answer_from",): card.answer_from} if card.answer_from else {}
    for key, name in named.items():
        if name not in card.members:
            advice = suggestion(name, card.members) or ' Add it to "members".'
            yield key, f"{quoted(name)} is not a member of this conversation.{advice}", "error"
    for key, name in card.calls().items():
        if name == "caller":
            yield (
                key,
                'a card named "caller" could not be told from the real one in a conversation. Rename it.',
                "error",
            )
    for at, member in enumerate(card.members):
        if card.subscribe and member not in card.subscribe:
            yield ("members", at), f'{quoted(member)} never speaks, as it has no topic under "subscribe".', "warning"


def _check_gates(card: ConversationCard, roster: Roster) -> Iterator[Finding]:
    reached = roster.reach(card.callees) if card.gates else set()
    for at, gate in enumerate(card.gates):
        key, name = ("gates", at, "tool"), card_of(gate.tool)
        if fault := roster.fault(gate.tool, whole=True):
            yield key, fault, "error"
        elif (gated := roster.cards.get(name)) and gated.visibility != "internal":
            message = (
                f'callers could go round this gate by calling "{name}". Add "visibility: internal" to {gated.file}.'
            )
            yield key, message, "error"
        elif not roster.broken and not _includes(reached, gate.tool):
            yield key, f'this gate holds nothing, as no member has {quoted(gate.tool)} under "tools".', "error"
        elif way := _way_round(gate.tool, roster):
            message = (
                f'callers can reach {quoted(gate.tool)} without this gate, by calling "{way.name}". '
                f'Add "visibility: internal" to {way.file}.'
            )
            yield key, message, "warning"


def _includes(agents: Collection[str], tool: str) -> bool:
    """Whether any of `agents` is `tool`, all of its card, or a part of it."""
    return covers(agents, tool) or any(tool == card_of(agent) for agent in agents)


def _way_round(tool: str, roster: Roster) -> Card | None:
    """A served card that reaches `tool` through no conversation that gates it."""
    gating = [
        card.name
        for card in roster.cards.values()
        if isinstance(card, ConversationCard) and _includes([gate.tool for gate in card.gates], tool)
    ]
    served = (card for card in roster.cards.values() if card.visibility != "internal")
    return next((card for card in served if _includes(roster.reach([card.name], gating), tool)), None)


def _check_voices(card: ConversationCard, roster: Roster) -> Iterator[Finding]:
    members = (roster.cards.get(name) for name in card.members)
    prompts = {each.name: phrases(each.prompt) for each in members if each and each.prompt}
    for (first, one), (second, other) in combinations(prompts.items(), 2):
        if (overlap := similarity(one, other)) >= ONE_VOICE:
            message = (
                f'the prompts of "{first}" and "{second}" are {overlap:.0%} the same, so they are likely to speak '
                "with one voice. Give each its own aim."
            )
            yield ("members", card.members.index(second)), message, "warning"
