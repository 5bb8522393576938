"""Signatures that are kept apart from what they sign: JWS with detached content (RFC 7515, appendix F)."""

from __future__ import annotations

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json, loads

if TYPE_CHECKING:
    from joserfc.jwk import ECKey

ALGORITHM = "ES256"
ACCEPTED = ("ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "Ed25519", "EdDSA")
"""Neither `none` nor HMAC, whose secret would be the public key."""
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
"""Of the curve P-256."""
_HALF = 32
_DEPTH = 16

Jwk = dict[str, Json]


class Signature(NamedTuple):
    """Both fields are in base64url. Nothing in it is to be believed until `signer` has found a key."""

    protected: str
    signature: str

    @classmethod
    def of(cls, payload: bytes, key: ECKey, purpose: str) -> Signature:
        """`purpose` is its `typ`. It is deterministic (RFC 6979), so that replicas serve the same bytes."""
        from cryptography.hazmat.primitives.asymmetric.ec import ECDSA
        from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
        from cryptography.hazmat.primitives.hashes import SHA256

        assert key.private_key is not None
        protected = _encoded(msgspec.json.encode({"alg": ALGORITHM, "kid": key.kid, "typ": purpose}))
        algorithm = ECDSA(SHA256(), deterministic_signing=True)
        r, s = decode_dss_signature(key.private_key.sign(protected + b"." + _encoded(payload), algorithm))
        return cls(protected.decode(), _encoded(r.to_bytes(_HALF) + min(s, _ORDER - s).to_bytes(_HALF)).decode())

    @property
    def header(self) -> dict[str, Json]:
        """Empty if it cannot be read."""
        with suppress(ValueError, Invalid):
            if isinstance(header := loads(_decoded(self.protected), _DEPTH), dict):
                return header
        return {}

    @property
    def is_canonical(self) -> bool:
        """Whether it is as `of` writes it. Anybody can respell an ES256 signature so that it still holds."""
        try:
            raw = _decoded(self.signature)
        except ValueError:
            return False
        return _encoded(raw).decode() == self.signature and int.from_bytes(raw[_HALF:]) <= _ORDER // 2

    def signer(self, payload: bytes, keys: Iterable[Jwk]) -> Jwk | None:
        """The one of `keys` that made it. A key that the header offers or points to (`jwk`, `jku`) is never used."""
        from joserfc.errors import JoseError
        from joserfc.jwk import JWKRegistry
        from joserfc.jws import JWSRegistry

        header = self.header
        if header.get("alg") not in ACCEPTED or "crit" in header:
            return None
        algorithm = JWSRegistry.algorithms[header["alg"]]
        signed = self.protected.encode() + b"." + _encoded(payload)
        for jwk in keys:
            if "kid" in jwk and header.get("kid", jwk["kid"]) != jwk["kid"]:
                continue
            with suppress(JoseError, ValueError, KeyError, TypeError):
                key = JWKRegistry.import_key(jwk)
                algorithm.check_key(key)
                if algorithm.verify(signed, _decoded(self.signature), key):
                    return jwk
        return None


def keys_in(document: Json) -> list[Jwk]:
    """The public keys of a JWKS, or a JWK that stands alone. Raises `Invalid` if there is none."""
    listed = document.get("keys", [document]) if isinstance(document, dict) else None
    objects = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    if keys := [each for each in objects if each.get("kty") in ("EC", "RSA", "OKP")]:
        return keys
    raise Invalid('It lists no public key. A JWKS looks like {"keys": [{"kty": "EC", ...}]}.')


def _encoded(content: bytes) -> bytes:
    return urlsafe_b64encode(content).rstrip(b"=")


def _decoded(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")
