"""What can be wrong between `chain` in the settings and the cards."""

from collections.abc import Iterator

from isthmus.gateway.agents.card import Roster
from isthmus.gateway.config.problems import Finding
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import variables_in


def chain_faults(settings: Settings, roster: Roster) -> Iterator[Finding]:
    """A card's `pay` may share the wallet, since that too only signs with it."""
    variable = settings.chain.wallet_key_env if settings.chain else None
    for card in roster.cards.values() if variable else ():
        if variable in variables_in(card.model_copy(update={"pay": None})):
            text = f"{card.file} gives {variable}, the wallet's key, to a program or a server. Use another variable."
            yield ("chain", "wallet_key_env"), text, "error"
