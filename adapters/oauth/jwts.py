"""Signed tokens. joserfc checks the signatures, and is imported when the first one arrives."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from isthmus.adapters.http import base64url
from isthmus.gateway.errors import Invalid, Unauthenticated
from isthmus.gateway.identity.signatures import ACCEPTED
from isthmus.gateway.json import loads

if TYPE_CHECKING:
    from joserfc.jwk import Key

_SHAPE = re.compile(r"(e[\w-]+)\.([\w-]+)\.([\w-]*)", re.ASCII)
_DEPTH = 16


@dataclass(frozen=True)
class Jwt:
    """As it was sent. Nothing in it is to be believed until `is_signed_by` says so."""

    header: dict[str, Any]
    claims: dict[str, Any]
    signed: bytes
    signature: bytes

    @classmethod
    def read(cls, text: str) -> Jwt | None:
        """None if it is not a JWT at all."""
        if found := _SHAPE.fullmatch(text):
            with suppress(ValueError, Invalid):
                header, claims = loads(base64url.decode(found[1]), _DEPTH), loads(base64url.decode(found[2]), _DEPTH)
                if isinstance(header, dict) and isinstance(claims, dict):
                    return cls(header, claims, f"{found[1]}.{found[2]}".encode(), base64url.decode(found[3]))
        return None

    def check_header(self) -> None:
        if self.header.get("alg") not in ACCEPTED:
            raise Unauthenticated("The token's algorithm is not accepted. It must be signed with a private key.")
        if "crit" in self.header:
            raise Unauthenticated("The token needs an extension that the gateway does not have.")

    def may_be_from(self, key: Key) -> bool:
        return self.header.get("kid") in (None, key.kid)

    def is_signed_by(self, key: Key) -> bool:
        from joserfc.errors import JoseError
        from joserfc.jws import JWSRegistry

        algorithm = JWSRegistry.algorithms[self.header["alg"]]
        try:
            algorithm.check_key(key)
            return algorithm.verify(self.signed, self.signature, key)
        except (JoseError, ValueError):
            return False


def public_keys(document: dict[str, Any]) -> list[Key]:
    """The signing keys of a JWKS. One that cannot be read is left out, and does not spoil the rest."""
    from joserfc.errors import JoseError
    from joserfc.jwk import JWKRegistry

    keys, listed = [], document.get("keys")
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and each.get("kty") in ("RSA", "EC", "OKP") and each.get("use", "sig") == "sig":
            with suppress(JoseError, ValueError, KeyError, TypeError):
                keys.append(JWKRegistry.import_key(each))
    return keys
