"""Short names for content."""

import hashlib


def short_hash(content: str | bytes, digits: int = 16) -> str:
    """The start of the SHA-256, in hex. Stored keys are made with it, so its values must never change."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:digits]
