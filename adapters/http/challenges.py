"""Why a remote refused a request, read from its `WWW-Authenticate` header or its body."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json, loads

_PARAMETER = re.compile(r'([\w-]{1,40}) ?= ?(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')
_LONGEST_CAUSE = 300
_LONGEST_WORD = 32
_TELLING = 6
"""So many characters in a row from a secret make a word part of that secret."""


def challenge_of(headers: Mapping[str, str]) -> dict[str, str]:
    """The parameters of `WWW-Authenticate`, such as `error`, `scope` and `resource_metadata`."""
    return {
        name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(headers.get("WWW-Authenticate", ""))
    }


def stated_cause(headers: Mapping[str, str], body: bytes, secrets: Iterable[str]) -> str:
    """The remote's own words, on one line, without any that may be all or part of the `secrets` that it was sent."""
    challenge = challenge_of(headers)
    said = [challenge.get("error", ""), challenge.get("error_description", ""), *_sentences(headers, body)]
    if challenge.get("error") == "insufficient_scope" and "scope" in challenge:
        said.append(f"it needs the scope {challenge['scope']}")
    text = ": ".join(dict.fromkeys(filter(None, said)))[: 4 * _LONGEST_CAUSE]
    pieces = {secret[at : at + _TELLING] for secret in secrets for at in range(max(len(secret) - _TELLING, 0) + 1)}
    words = [word if _harmless(word, pieces) else "[withheld]" for word in text.split()]
    return " ".join(words)[:_LONGEST_CAUSE].rstrip(".")


def _harmless(word: str, pieces: set[str]) -> bool:
    """A long word may be a secret in another encoding."""
    return len(word) <= _LONGEST_WORD and word.isprintable() and not any(piece in word for piece in pieces)


def _sentences(headers: Mapping[str, str], body: bytes) -> list[str]:
    with suppress(Invalid):
        return _within(loads(body, 8))
    return [body.decode(errors="replace")] if headers.get("Content-Type", "").startswith("text/plain") else []


def _within(value: Json) -> list[str]:
    if isinstance(value, dict):
        return [text for key in ("error", "error_description", "message", "detail") for text in _within(value.get(key))]
    return [value] if isinstance(value, str) else []
