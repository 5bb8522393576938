"""JSON from agents that count in UTF-16, and so may cut a text in the middle of a character."""

import re

# Whole pairs and all other escapes are consumed, so that the groups capture only half a pair.
_ESCAPE = re.compile(
    rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89ab][0-9a-f]{2})|(\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE
)


class Surrogates:
    """Moves the first half of a pair from the end of one string to the start of the next, across events."""

    def __init__(self) -> None:
        self._held = b""

    def mended(self, body: bytes) -> bytes:
        """Any other half of a pair becomes U+FFFD."""
        return _ESCAPE.sub(self._mend, body)

    def _mend(self, escape: re.Match[bytes]) -> bytes:
        first, second = escape.groups()
        if first and escape.string.startswith(b'"', escape.end()):
            self._held = first
            return b""
        if second and self._held:
            pair, self._held = self._held + second, b""
            return pair
        return rb"\ufffd" if first or second else escape[0]
