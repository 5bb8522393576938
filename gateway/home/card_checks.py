"""What can be wrong with cards that are each well formed: mostly, what they say about each other."""

from collections.abc import Iterator

from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.config.problems import Finding, quoted
from isthmus.gateway.home.cycles import cycles
from isthmus.gateway.home.data_schemas import schema_faults
from isthmus.gateway.home.payment_checks import payment_faults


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
        if fault := roster.fault(callee, whole=key[0] == "tools", globs=key[0] == "tools"):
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
    yield from payment_faults(card, roster)
    yield from card.check(roster)
