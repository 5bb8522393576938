"""The x402 package, on first use. Importing it takes seconds, so it is only ever used from a thread."""

import asyncio
import os

from isthmus.adapters.chain.extra import require
from isthmus.adapters.http.x402 import Offer
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.payment import Asset, Currency, Pay
from isthmus.gateway.config.chain import is_wallet_key
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.json import Json


async def asset_of(card: Card, currency: Currency) -> Asset:
    """Raises `Stopped`."""

    def known() -> Asset | None:
        from isthmus.adapters.chain.signing import usdc

        return usdc(currency.network)

    if currency.asset:
        return currency.asset
    _require(card)
    if (asset := await asyncio.to_thread(known)) is None:
        raise Stopped("error", f'No USDC is known on {currency.network}. Name the token as "asset" in {card.file}.')
    return asset


class Wallet:
    """A card's private key. It is used to sign, and for nothing else."""

    def __init__(self, card: Card, pay: Pay) -> None:
        """Raises `Stopped`, which never quotes the variable's value."""
        _require(card)
        self._key = os.environ.get(pay.wallet_key_env, "").strip()
        if not is_wallet_key(self._key):
            text = f"Set {pay.wallet_key_env} in the gateway's environment to a private key of 64 hexadecimal digits"
            raise Stopped("error", f'"{card.name}" asks to be paid, and has no wallet. {text}, and restart it.')

    async def sign(self, asset: Asset, offer: Offer) -> dict[str, Json]:
        def signed() -> dict[str, Json]:
            from isthmus.adapters.chain.signing import authorization

            return authorization(self._key, asset, offer)

        return await asyncio.to_thread(signed)


def _require(card: Card) -> None:
    try:
        require(f"The payment in {card.file}")
    except Invalid as lack:
        raise Stopped("error", str(lack)) from None
