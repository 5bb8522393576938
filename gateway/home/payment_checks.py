"""What can be wrong with the cards that pay or sell, and with the others beside them."""

from collections.abc import Iterator
from importlib.util import find_spec

from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.payment import Pay
from isthmus.gateway.config.problems import Finding
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.names import card_of

_NEEDS_EXTRA = 'needs the extra "chain". Install Isthmus again with [chain] after its path.'


def payment_faults(card: Card, roster: Roster) -> Iterator[Finding]:
    if isinstance(card, CardWithCredential) and card.pay:
        yield from _wallet_faults(card.pay, roster)
    if card.sell and not card.sell.asset and not find_spec("x402"):
        yield ("sell",), f'"sell" without "asset" {_NEEDS_EXTRA}', "warning"
    for key, callee in card.calls().items() if card.sell is None and card.visibility != "internal" else ():
        if (called := roster.cards.get(card_of(callee))) and called.sell:
            text = f'"{called.name}" is sold and "{card.name}" is not, so this call fails for callers with a token.'
            yield key, f'{text} Give this card "sell" too.', "warning"


def _wallet_faults(pay: Pay, roster: Roster) -> Iterator[Finding]:
    if not find_spec("x402"):
        yield ("pay",), f'"pay" {_NEEDS_EXTRA}', "warning"
    for other in roster.cards.values():
        if pay.wallet_key_env in variables_in(other.model_copy(update={"pay": None})):
            text = f"{other.file} gives {pay.wallet_key_env} to a program or a server, which could empty the wallet."
            yield ("pay", "wallet_key_env"), f"{text} Use a variable that nothing else names.", "error"
