"""Whether one card can work on another machine, and what has to go with it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.command.card import CommandCard
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adding.secrecy import is_secret
from isthmus.bundling.files import CannotTravel, HomeFiles
from isthmus.bundling.needs import Needs
from isthmus.bundling.source import Import
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.program import CardWithProcess
from isthmus.gateway.config.problems import quoted
from isthmus.gateway.identity.key_files import is_url
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.wiring.kinds import BUILT_IN

ONLY_AT_A_TERMINAL = "on a desktop an approval can be given only at a terminal. With --url, it is given in the console."

_BROUGHT = ("python", "python3", "uv")
"""Programs that a bundle puts on the PATH."""
_SHELLS = ("sh", "bash")
_COMMON = ("npx", "node", "uvx", "docker", *_SHELLS)
"""Programs that anyone can install under the same name, and that fetch or are given what they run."""
_ABSOLUTE = re.compile(r"(?:^|^[\w-]+=)(?:/(?!/)|~\w*(?:[/\\]|$)|[A-Za-z]:[\\/]|\\\\|(?:file|sqlite):///)")
_SECRET_OPTION = re.compile(r"(api_?key|token|secret|password)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]*:[^/\s]*@")
_LOOPBACK = re.compile(r"localhost|.*\.localhost|127\.[\d.]+|::1|0\.0\.0\.0")


def needs_of(card: Card, home: HomeFiles) -> Needs:
    """Raises `CannotTravel`."""
    if card.kind not in BUILT_IN:
        raise CannotTravel(f'its kind, "{card.kind}", comes from another distribution, which a bundle does not hold.')
    if card.sell:
        raise CannotTravel('it has "sell", and a desktop\'s user would get it without paying.')
    directory = (home.home / card.file).parent
    script = card.script if isinstance(card, PythonCard) else None
    needs = Needs(home, [Path(os.path.abspath(script)).parent] if script else [directory, home.home])
    check_urls(card.model_dump())
    if isinstance(card, CardWithCredential):
        _add_remote(card, needs, directory)
    if isinstance(card, PythonCard):
        _add_python(card, needs, home)
    if isinstance(card, CardWithProcess | McpCard):
        _check_values("env", card.env or {})
        for name, value in (card.env or {}).items():
            _check_relative(f"env.{name}", value)
            needs.add_named(value, [directory])
    if isinstance(card, CommandCard | McpCard) and card.command:
        _add_command(card.command, needs, directory)
    needs.add_file(home.home / card.file)
    return needs


def cautions_for(card: Card, needs: Needs) -> Iterator[str]:
    """What it relies on that a bundle can neither bring nor check."""
    if isinstance(card, CommandCard | McpCard) and card.command:
        if card.command[0] in _COMMON:
            yield f'it works only where "{card.command[0]}" is installed.'
        elif card.command[0] not in _BROUGHT:
            yield "it starts a script directly, which Windows cannot do."
    for key, url in _urls(card.model_dump()):
        if is_loopback(url):
            yield f'"{key}" is a loopback address, so it means the machine that the bundle is installed on.'
    if isinstance(card, ConversationCard) and card.sign_off:
        yield ONLY_AT_A_TERMINAL
    for name in sorted(needs.withheld):
        yield f"it names {name}, which is private and stays here."


def is_loopback(url: str) -> bool:
    return bool(_LOOPBACK.fullmatch(urlsplit(url).hostname or ""))


def check_urls(keys: Mapping[str, object]) -> None:
    """Raises `CannotTravel`. A host's name is not judged, nor the path at an issuer, where a tenant's id is usual."""
    for key, url in _urls(keys):
        parts = urlsplit(url)
        path = "" if key.startswith("oauth.") else parts.path
        if parts.username or is_secret("", f"host{path}?{parts.query}"):
            raise CannotTravel(f'"{key}" seems to have a secret in it. Move that to a variable, as with "token_env".')


def _urls(keys: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for key, value in _texts(keys):
        names_a_url = re.fullmatch(r"(oauth\.|providers\..*\.)?(url|\w+_url|endpoint|issuer)", key)
        if names_a_url or (key == "card_keys" and is_url(value)):
            yield key, value


def _texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with its dotted key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _texts(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, key)


def _add_remote(card: CardWithCredential, needs: Needs, directory: Path) -> None:
    _check_values("headers", card.headers or {})
    if card.grant == "exchange":
        raise CannotTravel("it exchanges an identity provider's token, which a desktop's user does not have.")
    if card.identify_caller:
        raise CannotTravel('"identify_caller" signs with this gateway\'s key, which stays here.')
    if isinstance(card, A2ACard) and card.metered:
        raise CannotTravel("its agent calls models through this gateway, and could not reach one on a desktop.")
    if card.ca_file:
        _check_relative("ca_file", card.ca_file)
        needs.add_file(directory / card.ca_file)
    if isinstance(card, A2ACard) and card.card_keys and not is_url(card.card_keys):
        _check_relative("card_keys", card.card_keys)
        needs.add_file(directory / card.card_keys)


def _add_python(card: PythonCard, needs: Needs, home: HomeFiles) -> None:
    if card.interpreter:
        raise CannotTravel(f"its interpreter, {quoted(card.interpreter)}, is a Python of this machine.")
    where = card.entry.rpartition(":")[0]
    _check_relative("entry", where)
    if card.script:
        needs.add_file(Path(os.path.abspath(card.script)))
    else:
        needs.add_import(Import(tuple(where.split("."))), home.home / card.file)
    folders = [card.directory, home.home, *([card.script.parent] if card.script else [])]
    for key, value in _texts(card.options, "options"):
        if (_SECRET_OPTION.search(key) and len(value) >= 8) or _PASSWORD_IN_URL.search(value):
            raise CannotTravel(f'"{key}" seems to be a secret. Have the agent read it from a variable.')
        # An option that starts with a slash may as well be the path of a URL.
        if not value.startswith("/") or (value != "/" and os.path.exists(value)):
            _check_relative(key, value)
        needs.add_named(value, folders)


def _add_command(command: Sequence[str], needs: Needs, directory: Path) -> None:
    for before, word in pairwise(("", *command)):
        if is_secret(before if before.startswith("-") and "=" not in before and word[:1] != "-" else "", word):
            raise CannotTravel('"command" seems to have a secret in it. Pass it in a variable, with "pass_env".')
    program, *arguments = command
    if program in _SHELLS:
        arguments = [piece for line in arguments for piece in line.split()]
    for word in (program, *arguments):
        _check_relative("command", word)
    if program not in (*_BROUGHT, *_COMMON):
        if not os.path.isfile(directory / program):
            raise CannotTravel(f"its program, {quoted(program)}, is not in the home, so only this machine has it.")
        needs.add_file(directory / program)
        needs.check_shebang(directory / program)
    if program.startswith("python") and arguments[:1] == ["-m"] and arguments[1:]:
        for tail in ((), ("__main__",)):
            needs.add_import(Import((*arguments[1].split("."), *tail)), directory / program)
    for word in arguments:
        needs.add_named(word.rpartition("=")[2], [directory])


def _check_values(key: str, values: Mapping[str, str]) -> None:
    for name, value in values.items():
        if is_secret(name, value):
            instead = "pass_env" if key == "env" else "headers_env"
            raise CannotTravel(f'"{key}.{name}" seems to be a secret. Name a variable under "{instead}" instead.')


def _check_relative(key: str, value: str) -> None:
    if _ABSOLUTE.search(value):
        raise CannotTravel(f'"{key}" has an absolute path. Put the file in the home, and give its path from the card.')
