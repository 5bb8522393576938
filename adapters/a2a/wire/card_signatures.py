"""Signing the Agent Cards that are served, and checking a remote's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isthmus.adapters.a2a.wire.cards import CardSignatures, Profile, merged_card, pure_card
from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.signed_forms import forms_to_check, forms_to_sign
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.canonical import rfc8785
from isthmus.gateway.identity.signatures import Jwk, Signature

if TYPE_CHECKING:
    from joserfc.jwk import ECKey

_PURPOSE = "JOSE"
_MOST_SIGNATURES = 16


def signatures_of(profile: Profile, key: ECKey) -> CardSignatures:
    def over(card: Object) -> tuple[Signature, ...]:
        return tuple(Signature.of(rfc8785(form), key, _PURPOSE) for form in forms_to_sign(card))

    return CardSignatures(over(pure_card(profile)), over(merged_card(profile)))


def signed_part(card: Object, keys: list[Jwk]) -> Object:
    """As much of the card as one of `keys` signed, and nothing else. Raises `Invalid` with the rest of a sentence."""
    signatures = _signatures(card)
    if not signatures:
        raise Invalid("is not signed")
    for form in forms_to_check(card):
        try:
            payload = rfc8785(form)
        except ValueError:
            continue
        if any(signature.signer(payload, keys) for signature in signatures):
            return form
    named = [signature.header.get("kid") for signature in signatures]
    if any(key["kid"] in named for key in keys if "kid" in key):
        raise Invalid("does not match its signature, so it may have been changed")
    raise Invalid("is not signed with any of them")


def _signatures(card: Object) -> list[Signature]:
    listed = card.get("signatures")
    objects = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return [Signature(str(each.get("protected")), str(each.get("signature"))) for each in objects[:_MOST_SIGNATURES]]
