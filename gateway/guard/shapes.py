"""What well-known keys and tokens look like."""

from __future__ import annotations

from isthmus.gateway.guard.finders import Run, Shape

_ALPHANUMERIC = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/]"
_LONGEST_KEY = 512
_LONGEST_TOKEN = 8192
# A key's lines may be quoted, commented out, or joined by written escapes.
_KEY_BREAK = Run(r"""[ \t\r\n"'>#+]""", 0, 40)
_KEY_LINES = Run(r"""[A-Za-z0-9+/= \t\r\n\\"'>#]""", 0, 16384)
_KEY_BODY = (Run(r"[A-Za-z0-9+/\\]", 24, 24), _KEY_LINES)
_PLACEHOLDERS = frozenset({"password", "pass", "passwd", "pwd", "secret", "token", "%s"})


def _random_looking(value: str) -> bool:
    return any(map(str.isdigit, value)) or not (value.islower() or value.isupper())


def _not_placeholder(password: str) -> bool:
    is_variable = password.startswith("$") and password.isupper()
    return not (is_variable or password.lower() in _PLACEHOLDERS or set(password) <= set("*xX."))


def _tail(least: int, characters: str = _URL_SAFE) -> Run:
    return Run(characters, least, _LONGEST_KEY)


def _either_case(word: str) -> tuple[Run, ...]:
    return tuple(Run(f"[{letter}{letter.upper()}]") for letter in word)


SHAPES = (
    Shape("isthmus-token", ("isth_", _tail(43))),
    Shape("anthropic-key", ("sk-ant-", _tail(20))),
    Shape("openai-key", ("sk-", Run("[a-z]", 4, 7), "-", _tail(40)), not_after="[A-Za-z]", plausible=_random_looking),
    Shape("openai-key", ("sk-", _tail(32, _ALPHANUMERIC))),
    Shape("aws-key", ("A", Run("[KS]"), "IA", Run("[A-Z0-9]", 16, 16)), not_after="[A-Z0-9]"),
    Shape(
        "aws-key",
        (Run(_BASE64, 40, 40),),
        before=(*_either_case("ccess"), Run("_", 0), *_either_case("key"), Run(r"""[ "'=:\\]""", 1, 8)),
    ),
    Shape("github-token", ("gh", Run("[pousr]"), "_", _tail(36, _ALPHANUMERIC))),
    Shape("github-token", ("github_pat_", _tail(40))),
    Shape("slack-token", ("xox", Run("[abeprs]"), "-", Run("[0-9]"), _tail(16))),
    Shape("slack-token", ("xapp-", Run("[0-9]"), _tail(16))),
    Shape("slack-token", (_tail(30, "[A-Za-z0-9/]"),), before=("hooks.slack.com/services/",)),
    Shape("google-key", ("AIza", _tail(35))),
    Shape("google-key", ("GOCSPX-", _tail(24))),
    Shape("google-key", ("ya29.", Run("[A-Za-z0-9_.-]", 29, _LONGEST_TOKEN), Run(_URL_SAFE))),
    Shape("stripe-key", (Run("[sr]"), "k_live_", _tail(16, _ALPHANUMERIC))),
    Shape("stripe-key", (Run("[sr]"), "k_test_", _tail(24, _ALPHANUMERIC))),
    Shape("stripe-key", ("whsec_", _tail(24, _ALPHANUMERIC))),
    Shape(
        "jwt",
        (
            "eyJ",
            Run(_URL_SAFE, 8, _LONGEST_TOKEN),
            ".ey",
            Run(_URL_SAFE, 4, _LONGEST_TOKEN),
            ".",
            Run(_URL_SAFE, 0, 1024),
        ),
        not_after=_URL_SAFE,
    ),
    Shape("private-key", _KEY_BODY, before=("PRIVATE KEY-----", Run(r"[\\nr]", 0, 4), _KEY_BREAK)),
    Shape("private-key", _KEY_BODY, before=("DEK-Info: ", Run("[A-Z0-9,-]", 16, 64), _KEY_BREAK)),
    Shape("private-key", (Run("[\t\r\n -,.-~]", 64, 16384),), before=("BEGIN PGP PRIVATE KEY BLOCK-----",)),
    Shape(
        "bearer-token",
        (Run("[A-Za-z0-9._~+/=-]", 19, _LONGEST_TOKEN), Run("[A-Za-z0-9_~+/=-]")),
        before=(*_either_case("bearer"), Run("[ \t]", 1, 4)),
        plausible=_random_looking,
    ),
    Shape(
        "url-password",
        (Run("[A-Za-z0-9._~%!$&*+=:;^@()-]", 1, 256),),
        before=("://", Run("[A-Za-z0-9._~%+@-]", 0, 128), ":"),
        after=("@",),
        plausible=_not_placeholder,
    ),
)
