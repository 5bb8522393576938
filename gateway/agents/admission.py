"""How a card and its policies meet a call. The pipeline, `explain` and `isthmus test` all ask here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Offer
from isthmus.gateway.json import Json
from isthmus.gateway.policy.calls import Call, hints_of
from isthmus.gateway.policy.resolution import Effective, Source
from isthmus.gateway.tasks.parts import GATEWAY, Data, Part


class Denial(NamedTuple):
    """The rule that refuses a call, and what its caller is told."""

    source: Source
    text: str


def denial(card: Card, agent: str, caller: str, policy: Effective) -> Denial | None:
    if source := policy.denied:
        return Denial(source, f'{caller} may not use "{agent}"{source.qualifier} ({source}).')
    rule = policy.unmetered
    if card.unmetered and rule.value == "deny":
        text = f'"{card.name}" can spend where the cap cannot see, which is not allowed here ({rule.source}).'
        return Denial(rule.source, f"{text} {card.unmetered}")
    return None


def call_of(card: Card | None, parts: Sequence[Part], hints: Collection[str] | None) -> Call:
    """The call that a task's first message makes. Only a server's tool has hints."""
    if card and not card.has_tools:
        return Call([part.data for part in parts if isinstance(part, Data)], ())
    # A tool gets a lone data part as it stands, or is not called. Anything else has yet to become its arguments.
    match [part for part in parts if part.sender != GATEWAY]:
        case [Data(data=data)]:
            return Call([data], hints)
    return Call(None, hints)


def supposed_call(card: Card, arguments: dict[str, Json] | None, hints: Collection[str] | None) -> Call:
    """A call that is only asked about, so that its server cannot say what its hints are. Default: MCP's defaults."""
    if hints is None:
        hints = hints_of(None)
    elif "read_only" not in hints:
        hints = (*hints, "writes")
    if card.has_tools:
        return call_of(card, [Data(arguments or {})], hints)
    return call_of(card, () if arguments is None else Offer.of_card(card).parts({"data": arguments}), hints)
