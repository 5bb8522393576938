"""What can be wrong with cards that are each well formed: mostly, what they say about each other."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import combinations

from isthmus.gateway.agents.cards import Card, ClaudeCard, ConversationCard, McpCard, PythonCard
from isthmus.gateway.agents.roster import Roster
from isthmus.gateway.config.problems import Finding, Key, quoted, suggestion
from isthmus.gateway.home.cycles import cycles
from isthmus.gateway.home.data_schemas import schema_faults
from isthmus.gateway.kinds.conversation.card import KeywordStop
from isthmus.gateway.kinds.conversation.similarity import ONE_VOICE, phrases, similarity
from isthmus.gateway.names import card_of

_SECRET_NAME = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def check_cards(roster: Roster) -> Iterator[tuple[Card, Finding]]:
    for card in roster.cards.values():
        for finding in _check(card, roster):
            yield card, finding
    for loop in cycles({name: card.callees for name, card in roster.cards.items()}):
        card = roster.cards[loop[0]]
        key = next(key for key, callee in card.calls().items() if callee == loop[1])
        yield card, (key, f"cards cannot call each other in a circle: {' -> '.join(loop)}. Remove one link.", "error")


def _check(card: Card, roster: Roster) -> Iterator[Finding]:
    listed = set()
    for key, callee in card.calls().items():
        if fault := roster.fault(callee, whole=key[0] == "tools"):
            yield key, fault, "error"
        elif key[0] != "stop" and (key[0], callee) in listed:
            yield key, f'{quoted(callee)} is under "{key[0]}" twice. Remove one.', "error"
        listed.add((key[0], callee))
    for name, schema in (("input_schema", card.input_schema), ("output_schema", card.output_schema)):
        for key, fault in schema_faults(schema) if schema else ():
            yield (name, *key), f'"{name}" {fault}', "error"
    ids = [skill.id for skill in card.skills]
    for at, skill in enumerate(ids):
        if ids.index(skill) < at:
            yield ("skills", at, "id"), f"two skills have the id {quoted(skill)}. Change one.", "error"
    match card:
        case PythonCard(script=script) if script and not os.path.isfile(script):
            yield ("entry",), f"there is no file {script}. The path starts at the card's own folder.", "error"
        case McpCard():
            for name in filter(_SECRET_NAME.search, card.env):
                message = (
                    f'{quoted(name)} looks like a secret. Set it in the environment, and list it under "pass_env".'
                )
                yield ("env", name), message, "warning"
        case ConversationCard():
            yield from _check_members(card)
            yield from _check_gates(card, roster)
            yield from _check_voices(card, roster)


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
    return card_of(tool) in agents or any(tool in (agent, card_of(agent)) for agent in agents)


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
    prompts = {each.name: phrases(each.system) for each in members if isinstance(each, ClaudeCard) and each.system}
    for (first, one), (second, other) in combinations(prompts.items(), 2):
        if (overlap := similarity(one, other)) >= ONE_VOICE:
            message = (
                f'the prompts of "{first}" and "{second}" are {overlap:.0%} the same, so they are likely to speak '
                "with one voice. Give each its own aim."
            )
            yield ("members", card.members.index(second)), message, "warning"
