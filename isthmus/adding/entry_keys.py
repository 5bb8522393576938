"""The keys of the card for one entry of Claude Desktop's, with a variable in the place of each secret."""

from __future__ import annotations

import re
import shlex
import sys
from typing import Any

from isthmus.adding.entries import Entry
from isthmus.adding.launchers import forwarded, launcher_variables, runs_container
from isthmus.adding.secrecy import is_plain, is_secret
from isthmus.adding.variables import Variables
from isthmus.gateway.errors import Invalid

_REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)\}", re.ASCII)
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PROTOCOL_HEADERS = re.compile("accept|content-type|mcp-protocol-version", re.IGNORECASE)


def card_keys(entry: Entry, variables: Variables) -> dict[str, Any]:
    """Raises `Invalid` if the card could not do without a secret."""
    direct = entry if entry.url else entry.without_mcp_remote()
    if direct and direct.url and not _holds_secret(direct, direct.url) and not _REFERENCE.search(direct.url):
        keys = {"url": direct.url, **_header_keys(direct, variables)}
    elif entry.command:
        keys = _command_keys(entry, variables)
    else:
        raise Invalid(
            "Its URL seems to hold a secret or a variable, and a card's cannot. If the server takes its key in a "
            "header, add it with: isthmus add mcp URL --header-env HEADER=VARIABLE"
        )
    return {"kind": "mcp", **{key: value for key, value in keys.items() if value}}


def _header_keys(entry: Entry, variables: Variables) -> dict[str, Any]:
    keys: dict[str, Any] = {"token_env": None, "headers": {}, "headers_env": {}}
    for name, written in entry.headers.items():
        if _PROTOCOL_HEADERS.fullmatch(name):
            continue
        scheme, _, token = written.strip().partition(" ")
        if name.lower() == "authorization" and scheme.lower() == "bearer":
            source = f'the header {name}, without "Bearer"'
            keys["token_env"] = _header_variable(entry, variables, "token", token.strip(), source)
        elif _REFERENCE.search(written) or not is_plain(name, written) or _holds_secret(entry, written):
            keys["headers_env"][name] = _header_variable(entry, variables, name, written, f"the header {name}")
        else:
            keys["headers"][name] = written
    return keys


def _header_variable(entry: Entry, variables: Variables, label: str, written: str, source: str) -> str:
    if reference := _REFERENCE.fullmatch(written.strip()):
        return variables.own(reference[1], entry.env.get(reference[1]), f"env.{reference[1]}")
    if _REFERENCE.search(written):
        return variables.new(label, None, f"{source}, with its variables filled in")
    return variables.new(label, written, source)


def _command_keys(entry: Entry, variables: Variables) -> dict[str, Any]:
    command, env = _with_container_secrets_in_env(entry)
    plain = {name: value for name, value in env.items() if is_plain(name, value) and not _quotes(entry, value)}
    hidden = {name: variables.own(name, env[name], f"env.{name}") for name in env if name not in plain}
    hidden |= {name: variables.own(name, None, "your own value") for name in forwarded(command) if name not in env}
    renamed = {name: variable for name, variable in hidden.items() if name != variable}
    words = [_shell_word(entry, variables, command, at) for at in range(len(command))]
    passed = [name for name in launcher_variables(command) if name not in env]
    if renamed or words != list(map(shlex.quote, command)):
        command = _through_shell(renamed, words)
    passed += [each.variable for each in variables.needed]
    return {"command": command, "env": plain, "pass_env": list(dict.fromkeys(passed))}


def _with_container_secrets_in_env(entry: Entry) -> tuple[list[str], dict[str, str]]:
    """`docker run -e NAME=VALUE` does the same as `-e NAME`, with the value in its own environment."""
    command, env = list(entry.command), dict(entry.env)
    if runs_container(command):
        for at, word in enumerate(command[1:], 1):
            name, equals, value = word.partition("=")
            is_setting = command[at - 1] in ("-e", "--env") and equals and _IDENTIFIER.fullmatch(name)
            if is_setting and name not in env and not is_plain(name, value):
                command[at], env[name] = name, value
    return command, env


def _shell_word(entry: Entry, variables: Variables, command: list[str], at: int) -> str:
    """One word of the command, quoted for a shell, with a variable for whatever is secret in it."""
    word, before = command[at], command[at - 1] if at else ""
    if setting := re.fullmatch(r"(-{0,2}[A-Za-z][\w.-]{0,40})=(?!=*$)(.+)", word, re.DOTALL):
        name, value = setting.groups()
        if not is_secret("", name) and _holds_secret(entry, value, name):
            variable = variables.new(name, value, f'what follows "{name}=" in args')
            return f'{shlex.quote(name)}="${{{variable}:?}}"'
    option = before if re.fullmatch(r"--?[A-Za-z][\w.-]{0,40}", before) and not is_secret("", before) else ""
    is_option = re.fullmatch(r"--[a-z][a-z-]*|-[a-zA-Z]", word)
    # mcp-remote fills in such a header by itself.
    is_template = re.fullmatch(r"[\w-]+: ?(\w+ )?\$\{\w+\}", word)
    if is_option or is_template or not _holds_secret(entry, word, option):
        return shlex.quote(word)
    source = f'what follows "{option}" in args' if option else f"word {at + 1} of its command and args"
    return f'"${{{variables.new(option, word, source)}:?}}"'


def _through_shell(renamed: dict[str, str], words: list[str]) -> list[str]:
    """A card neither fills variables into its command nor renames them, so a shell does, and then gives way."""
    if sys.platform == "win32":
        raise Invalid(
            "It has a secret in its args, or a variable that another card uses for another value. "
            "On Windows its card has to be written by hand, with a script that supplies that."
        )
    if not all(map(_IDENTIFIER.fullmatch, renamed)):
        raise Invalid('A name in its "env" is not one that a variable can have.')
    exports = [f'export {name}="${{{variable}:?}}"; ' for name, variable in renamed.items()]
    return ["/bin/sh", "-c", f"{''.join(exports)}exec {' '.join(words)}"]


def _holds_secret(entry: Entry, text: str, name: str = "") -> bool:
    return is_secret(name, text) or _quotes(entry, text)


def _quotes(entry: Entry, text: str) -> bool:
    """Whether `text` repeats a secret from the entry's environment."""
    return any(len(value) > 5 and value in text and is_secret(name, value) for name, value in entry.env.items())
