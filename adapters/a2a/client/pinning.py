"""Believing a remote's Agent Card only as far as the keys in `card_keys` signed it."""

from __future__ import annotations

import asyncio

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.remote_cards import RemoteCard, read_card
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.identity.key_files import read_keys
from isthmus.gateway.identity.signatures import Jwk
from isthmus.gateway.offload import offload


class Untrusted(Stopped):
    """The remote's card cannot be shown to be its own, so nothing is sent to it."""

    def __init__(self, card: A2ACard, why: str) -> None:
        super().__init__("error", f'"{card.name}" is refused: {card.file} has "card_keys", and {why}')


async def vouched_for(card: A2ACard, served: Object) -> RemoteCard:
    """The keys are read anew each time, so a rotation or a withdrawal is seen. Raises `Untrusted` or `HttpError`."""
    from isthmus.adapters.a2a.wire.card_signatures import signed_part

    keys = await _keys(card)
    try:
        believed = await offload(served, signed_part, served, keys)
    except Invalid as invalid:
        raise Untrusted(card, f"its Agent Card {invalid}. Ask its operator which keys sign it.") from None
    try:
        return read_card(believed, card.url)
    except Invalid:
        raise Untrusted(card, "what they signed is not an Agent Card.") from None


async def _keys(card: A2ACard) -> list[Jwk]:
    """The remote's credential is not sent, since its keys may be on another host."""
    from isthmus.adapters.http.key_sets import find_keys

    try:
        if card.keys_path:
            return await asyncio.to_thread(read_keys, card.keys_path)
        assert card.card_keys is not None
        return (await find_keys(card.card_keys, card.ca_path))[0]
    except Invalid as invalid:
        raise Untrusted(card, f"those cannot be read. {invalid}") from None
    except HttpError as error:
        message = f'Its "card_keys" could not be fetched. {error}'
        raise HttpError(message, unsent=True, permanent=error.permanent) from None
