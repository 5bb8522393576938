"""One server's entry in Claude Desktop's file, read as people write it."""

from __future__ import annotations

import json
import os
import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from isthmus.adding.launchers import program_name, unwrapped
from isthmus.gateway.errors import Invalid

_URL = re.compile("https?://", re.IGNORECASE)
_RUNNERS = ("npx", "bunx", "pnpx", "pnpm", "dlx", "-y", "--yes", "-q", "--quiet")
_REMOTE_SWITCHES = ("--allow-http", "--debug", "--silent", "--enable-proxy")


@dataclass(frozen=True)
class Entry:
    """A command with its environment, or a URL with its headers."""

    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, written: object) -> Entry:
        """Raises `Invalid`, which repeats no value."""
        if not isinstance(written, dict):
            raise Invalid("Its entry is not an object.")
        env = _texts(written, "env")
        if written.get("command"):
            return cls(_command(written), env)
        url = written.get("url") or written.get("serverUrl")
        if not isinstance(url, str):
            raise Invalid('It has neither a "command" nor a "url".')
        return cls(env=env, url=url.strip(), headers=_texts(written, "headers"))

    @property
    def is_isthmus(self) -> bool:
        programs = [re.split(r"[\[=]", program_name(word))[0] for word in self.command]
        return any(pair == ("isthmus", "mcp") for pair in zip(programs, self.command[1:], strict=False)) or (
            programs[:1] == ["isthmus"]
        )

    def without_mcp_remote(self) -> Entry | None:
        """The server behind an `mcp-remote` command, unless that has options which a card cannot express."""
        words = list(unwrapped(self.command))
        while words and program_name(words[0]) in _RUNNERS:
            words.pop(0)
        if not words or program_name(words.pop(0)) != "mcp-remote" or "NODE_EXTRA_CA_CERTS" in self.env:
            return None
        url, headers = None, {}
        while words:
            word = words.pop(0)
            if word == "--header" and words and ":" in words[0]:
                name, _, value = words.pop(0).partition(":")
                headers[name.strip()] = value.strip()
            elif word == "--transport" and words:
                words.pop(0)
            elif url is None and _URL.match(word):
                url = word
            elif word not in _REMOTE_SWITCHES and not word.isdigit():  # A number is the port for its sign-in.
                return None
        return replace(self, command=[], url=url, headers=headers) if url else None


def _command(written: dict[str, Any]) -> list[str]:
    program, arguments = written["command"], written.get("args") or []
    if not isinstance(program, str) or not program.strip():
        raise Invalid('Its "command" is not text.')
    if not isinstance(arguments, list):
        raise Invalid('Its "args" is not a list.')
    words = [program.strip()]
    is_path = os.path.isabs(words[0]) or PureWindowsPath(words[0]).is_absolute()
    if " " in words[0] and not is_path:
        try:
            words = shlex.split(program)
        except ValueError:
            raise Invalid('Its "command" has a quote that is never closed.') from None
    return [os.path.expanduser(words[0]), *words[1:], *(_text(argument, "args") for argument in arguments)]


def _texts(written: dict[str, Any], key: str) -> dict[str, str]:
    values = written.get(key) or {}
    if not isinstance(values, dict):
        raise Invalid(f'Its "{key}" is not an object.')
    return {name.strip(): _text(value, key) for name, value in values.items() if value is not None}


def _text(value: object, key: str) -> str:
    if not isinstance(value, str | int | float):
        raise Invalid(f'Its "{key}" holds something other than text.')
    text = value if isinstance(value, str) else json.dumps(value)
    if re.search("[\0\ud800-\udfff]", text):
        raise Invalid(f'Its "{key}" holds a character that a program cannot be given.')
    return text
