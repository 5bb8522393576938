"""Telling which of a server's settings may be secrets. In doubt a value is one, which costs only a variable."""

from __future__ import annotations

import re
from urllib.parse import unquote

from isthmus.gateway.guard.redaction import Redactor

_SECRET_NAME = re.compile(
    r"token(?!s\b|izer)|secret|passw|passphrase|credential|cookie|bearer|authorization|webhook|(key|pass|pwd)s?\b"
    r"|\b(pw|pat|pin|otp|auth|creds?|jwt|dsn|sig|signature|code|session|salt|seed|mnemonic|licen[sc]e)\b"
)
_PATH = re.compile(r"(~|\.\.?)?/(?!/)|[A-Za-z]:[\\/]|\\\\")
_NAMES_A_PATH = re.compile(r"\b(path|file|dir|credentials)$")
_SWITCH = re.compile("true|false|yes|no|on|off|none|[01]?", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""(?<![\w-])([A-Za-z][\w-]*)\\?["']?\s*[=:]\s*(?=\S)(?!//)|(?<!\S)--([\w-]+)\s+[^\s-]""")
_USER_IN_URL = re.compile(r"://[^/\s]*:[^\s]*@|https?://[^/\s]+@|^[\w.-]+[:/][^\s/@]+@(tcp\(|//|[\w.-]+:\d)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# An image's digest or tag, or a commit.
_VERSION = re.compile(r"@sha256:[0-9a-f]{64}$|:(latest|v?\d+(\.\d+)+)$|(?<=\.git)[@#][0-9a-f]{7,40}")


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(_words(name)))


def is_secret(name: str, value: str) -> bool:
    """For the value of an option, a header or a variable of that name. The name is empty if there is none."""
    if _SWITCH.fullmatch(value):
        return False
    if names_a_secret(name) and not (_PATH.match(value) and _NAMES_A_PATH.search(_words(name))):
        return True
    if _words(name) in ("u", "user") and ":" in value:
        return True
    text = _VERSION.sub("", unquote(value))
    if Redactor().text(text)[1] or _USER_IN_URL.search(text):
        return True
    if any(names_a_secret(assigned or option) for assigned, option in _ASSIGNMENT.findall(text)):
        return True
    if _PATH.match(text):
        return False
    return bool(_UUID.search(text)) or any(map(_looks_random, re.findall("[A-Za-z0-9]{12,}", text)))


def is_plain(name: str, value: str) -> bool:
    """Stricter, for variables and headers, where secrets usually are: only paths, URLs, words and small numbers."""
    if is_secret(name, value):
        return False
    if _PATH.match(value) or "://" in value:
        return True
    if names_a_secret(value):
        return False
    pieces = re.split(r"[\s.,:/@_+=*-]+", value)
    return all(
        len(piece) <= 3 or re.fullmatch(r"[0-9]{,7}|[A-Z]{,12}|[^\W\d][^\WA-Z\d]{,14}", piece) for piece in pieces
    )


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _looks_random(run: str) -> bool:
    """Words change seldom between small letters, capitals and digits, and keys often."""
    changes = len(re.findall("[A-Z]?[a-z]+|[A-Z]+|[0-9]+", run)) - 1
    has_digit = any(map(str.isdigit, run))
    return len(run) >= 28 or (has_digit and (len(run) >= 16 or changes >= 3)) or changes * 4 > len(run)
