"""The home's secret key, and what is derived from it or sealed with it."""

from __future__ import annotations

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from isthmus.gateway.errors import Invalid

VARIABLE = "ISTHMUS_SECRET_KEY"
SHORTEST = 32
_NONCE = 12


class Vault:
    """Derives keys from the home's secret, and encrypts what is stored."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    @classmethod
    def of(cls, state: Path) -> Vault:
        """From the environment, which is how replicas share one, else from a file that is made on first use."""
        path = state / "secret.key"
        if not (secret := os.environ.get(VARIABLE)):
            if not path.exists():
                _create(path)
            secret = path.read_text(encoding="utf-8").strip()
        if len(secret) < SHORTEST:
            raise Invalid(
                f"The key in {VARIABLE if os.environ.get(VARIABLE) else path} must be {SHORTEST} characters or more."
            )
        return cls(secret)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def seal(self, purpose: str, plain: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE)
        return nonce + AESGCM(self.derive(purpose)).encrypt(nonce, plain, None)

    def unseal(self, purpose: str, sealed: bytes) -> bytes | None:
        """None if it was sealed with another key or for another purpose, or has been changed."""
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            return AESGCM(self.derive(purpose)).decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
        except (InvalidTag, ValueError):
            return None


def _create(path: Path) -> None:
    """Written beside its place and then linked in, so that processes that start together agree on one whole key."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(secrets.token_urlsafe(32))
            file.flush()
            os.fsync(descriptor)
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)
