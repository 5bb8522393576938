"""Which of a home's files may go into a bundle."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from isthmus.adding.secrecy import is_secret
from isthmus.gateway.config.problems import quoted
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.home.listing import FOLDERS, SETTINGS
from isthmus.gateway.tasks.parts import File

MAX_BYTES = 50 * 1024 * 1024

# Kubernetes keeps a mounted folder's files in `..data`, so two dots hide nothing.
_PRIVATE = re.compile(
    r"\.(?!\.).*|__pycache__|node_modules|venv|thumbs\.db|desktop\.ini|.*(~|\.(pyc|env|mcpb|bak|orig|sw.))"
    r"|.*\.(key|p12|pfx)|id_(rsa|ecdsa|ed25519)|credentials|secrets?"
    r"|((.*[-_.])?(credentials|secrets?|token|api[-_]?keys?)|client_secret.*|key|passwords?|cookies)"
    r"\.(json|ya?ml|toml|ini|txt|pickle)",
    re.IGNORECASE | re.DOTALL,
)
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]|[. ]$|^(con|prn|aux|nul|(com|lpt)\d)(\.|$)', re.IGNORECASE
)
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\x00", b"MZx\x00")
_SQLITE = b"SQLite format 3\x00"
_STATE = re.compile(r".*\.(log(\.\d+)?|duckdb|\w+-(wal|shm|journal))", re.IGNORECASE | re.DOTALL)
_SECRET_NAME = rb"(?i:api[_-]?key|token|secret(?:[_-]?(?:access[_-]?)?key)?|password)"
# Eight characters or more with a digit among them, and neither a placeholder nor a variable's name.
_SECRET_VALUE = rb"""(?![$<{%]|[A-Z][A-Z0-9]*_[A-Z0-9_]+\b)(?=[^\s"']{,200}\d)[^\s"']{8}"""
_SECRET_IN_QUOTES = re.compile(_SECRET_NAME + rb"""["']?\]? *[:=] *["']""" + _SECRET_VALUE)
_SECRET_IN_SETTINGS = re.compile(_SECRET_NAME + rb"""["']? *[:=] *["']?""" + _SECRET_VALUE)
_PRIVATE_JWK = re.compile(rb'"d"\s*:\s*"[\w-]{40}')
_SETTINGS_FILES = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties", ".sh")
_ASSIGNED = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=\s*["']?([^"'\s]+)""", re.MULTILINE)


class CannotTravel(Exception):
    """Something would not work on another machine, or must not go there. The message says why."""


class HomeFiles:
    """Reads a home's files, and refuses those that must stay."""

    def __init__(self, home: Path, secrets: Iterable[str]) -> None:
        self.home = Path(os.path.abspath(home))
        self._real = home.resolve()
        self._redactor = Redactor([*secrets, *_secrets_in_files(home)])

    def holds(self, path: Path) -> bool:
        return Path(os.path.abspath(path)).is_relative_to(self.home)

    def name(self, path: Path) -> str:
        """The file's place in the home. Raises `CannotTravel` if it has none that every system accepts."""
        name = Path(os.path.relpath(path, self.home)).as_posix()
        if not self.holds(path):
            raise CannotTravel(f"{name} is outside the home. Move it in.")
        if any(map(_NOT_ON_WINDOWS.search, name.split("/"))):
            raise CannotTravel(f"Windows does not allow the name {quoted(name)}. Rename the file.")
        return name

    def is_private(self, path: Path) -> bool:
        """Whether it is state, a cache, an environment or a file of credentials, or a link to one."""
        places = ((Path(os.path.abspath(path)), self.home), (Path(os.path.realpath(path)), self._real))
        steps = (step for place, top in places for step in (place, *place.parents) if top in step.parents)
        return any(_PRIVATE.fullmatch(step.name) or os.path.exists(step / "pyvenv.cfg") for step in steps)

    def is_state(self, path: Path) -> bool:
        """Whether it is a database or a log, which may hold what an agent has been told here."""
        if _STATE.fullmatch(path.name):
            return True
        if not os.path.isfile(path):
            return False
        with path.open("rb") as stream:
            return stream.read(len(_SQLITE)) == _SQLITE

    def is_configuration(self, path: Path) -> bool:
        """Whether the gateway itself would read it, as a card, a policy or the settings."""
        path = Path(os.path.abspath(path))
        if path.parent == self.home:
            return path.name.lower() in SETTINGS
        return path.parent in [self.home / folder for folder in FOLDERS] and path.suffix.lower() in (".yaml", ".yml")

    def within(self, folder: Path) -> Iterator[Path]:
        """Its files at any depth, without the private ones and the configuration. A link out counts as a file."""
        real = folder.resolve()
        for path in sorted(folder.iterdir()):
            if self.is_private(path) or self.is_configuration(path):
                continue
            if not path.is_dir() or self._leads_out(path):
                yield path
            elif not any(step.resolve() == path.resolve() for step in (real, *path.parents)):
                yield from self.within(path)

    def read(self, path: Path) -> bytes:
        """Raises `CannotTravel`."""
        name = self.name(path)
        if self._leads_out(path):
            raise CannotTravel(f"{name} is a link that leads out of the home. Put a copy in its place.")
        if self.is_private(path) and not self.is_configuration(path):
            raise CannotTravel(f"{name} is hidden, or named like state or credentials, and such files stay here.")
        if not os.path.isfile(path):
            raise CannotTravel(f"{name} is not an ordinary file.")
        if path.stat().st_size > MAX_BYTES:
            raise CannotTravel(f"{name} is larger than {MAX_BYTES // 1024 // 1024} MiB.")
        content = path.read_bytes()
        if content.startswith(_MACHINE_CODE):
            raise CannotTravel(f"{name} is compiled for one kind of machine.")
        self.without_secrets(name, content)
        # A card's keys are checked one by one, and its prose may well quote a made-up password.
        written = _SECRET_IN_SETTINGS if path.suffix.lower() in _SETTINGS_FILES else _SECRET_IN_QUOTES
        if not self.is_configuration(path) and (found := written.search(content)):
            line = content.count(b"\n", 0, found.start()) + 1
            raise CannotTravel(f"{name}:{line} seems to set a password or a key. Move it to a variable.")
        return content

    def without_secrets(self, name: str, content: bytes) -> bytes:
        """Returns `content`, or raises `CannotTravel`."""
        if self._redactor.parts([File(content=content)])[1] or (b'"kty"' in content and _PRIVATE_JWK.search(content)):
            raise CannotTravel(f"{name} holds a secret, or text in the shape of one. Move it to a variable.")
        return content

    def _leads_out(self, path: Path) -> bool:
        return not Path(os.path.realpath(path)).is_relative_to(self._real)


def _secrets_in_files(home: Path) -> Iterator[str]:
    """Those that this shell may not have, and that must be in no packed file either."""
    with suppress(OSError):
        yield (home / ".isthmus" / "secret.key").read_text(errors="replace")
    for path in (*home.glob(".env"), *home.glob("cards/.env")):
        with suppress(OSError):
            assigned = _ASSIGNED.findall(path.read_text(errors="replace"))
            yield from (value for name, value in assigned if is_secret(name, value))
