"""Base64 as URLs, cookies and JWTs have it: with `-` and `_`, and without padding."""

from base64 import urlsafe_b64decode, urlsafe_b64encode


def encode(content: bytes) -> str:
    return urlsafe_b64encode(content).decode().rstrip("=")


def decode(text: str) -> bytes:
    """Raises `ValueError`."""
    return urlsafe_b64decode(text + "==")
