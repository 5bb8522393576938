"""The JSON file in which a Claude application lists its MCP servers."""

from __future__ import annotations

import itertools
import json
import os
import stat
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ENTRY = "isthmus"
_DESKTOP_FILE = "claude_desktop_config.json"
_PRIVATE = 0o600


class Unusable(Exception):
    """The file cannot be read, or changed safely. The message says why."""


def desktop_config(platform: str, environment: Mapping[str, str], user: Path) -> Path:
    if platform == "darwin":
        return user / "Library" / "Application Support" / "Claude" / _DESKTOP_FILE
    if platform != "win32":
        return Path(environment.get("XDG_CONFIG_HOME") or user / ".config") / "Claude" / _DESKTOP_FILE
    packages = Path(environment.get("LOCALAPPDATA") or user / "AppData" / "Local") / "Packages"
    packaged = [
        each / "LocalCache" / "Roaming" / "Claude" / _DESKTOP_FILE for each in sorted(packages.glob("Claude_*"))
    ]
    plain = Path(environment.get("APPDATA") or user / "AppData" / "Roaming") / "Claude" / _DESKTOP_FILE
    # An MSIX package sees its own copy of a file if it has one, and the plain one if not.
    candidates = [*packaged, plain]
    return next((path for path in candidates if path.exists()), candidates[0])


def code_config(environment: Mapping[str, str], user: Path) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or user) / ".claude.json"


def servers_in(path: Path) -> dict[str, object]:
    """Each entry by its name. Of a key that is given twice the last counts, as it does for the application."""
    return _object(_parsed(path.read_bytes(), dict), "mcpServers")


class ClientConfig:
    """Raises `Unusable` or `OSError`, and then has changed nothing."""

    def __init__(self, path: Path) -> None:
        # The file behind a link is what is replaced, so that the link stays.
        self._path = Path(os.path.realpath(path))
        try:
            self._saved: bytes | None = self._path.read_bytes()
        except FileNotFoundError:
            self._saved = None
        self._document = _parsed(self._saved or b"", _without_repeats)
        self._before = _written(self._document)
        self.entry = _object(_object(self._document, "mcpServers"), ENTRY)
        if not isinstance(self.entry.get("env") or {}, dict):
            raise Unusable(f'"env" in its "{ENTRY}" entry is not an object')

    @property
    def changed(self) -> bool:
        return _written(self._document) != self._before

    def save(self, *, private: bool) -> Path | None:
        """Returns the backup, if there was a file to back up. `private` keeps other users from reading it."""
        mode, backup = _PRIVATE, None
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._saved is not None:
            if not os.access(self._path, os.W_OK):
                raise Unusable("it is read-only")
            mode = _PRIVATE if private else stat.S_IMODE(self._path.stat().st_mode)
            names = (self._path.with_name(f"{self._path.name}.backup-{number}") for number in itertools.count(1))
            backup = next(name for name in names if not os.path.lexists(name))
            _replace(backup, self._saved, _PRIVATE)
        _replace(self._path, _written(self._document), mode)
        return backup


def _parsed(saved: bytes, to_object: Callable[[list[tuple[str, Any]]], dict[str, Any]]) -> dict[str, Any]:
    try:
        text = saved.decode(json.detect_encoding(saved))
        document = json.loads(text, object_pairs_hook=to_object) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise Unusable(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise Unusable("it is not JSON in UTF-8 or UTF-16") from None
    if not isinstance(document, dict):
        raise Unusable("it does not hold a JSON object")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise Unusable(f'it has the key "{key}" twice in one object, and one would be lost')
        found[key] = value
    return found


def _object(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if parent.get(key) is None:
        parent[key] = {}
    if not isinstance(child := parent[key], dict):
        raise Unusable(f'its "{key}" is not an object')
    return child


def _written(document: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise Unusable("it holds a number that cannot be written back") from None
    # Half of a surrogate pair goes back to being the escape that it was read from.
    return f"{text}\n".encode(errors="backslashreplace")


def _replace(path: Path, content: bytes, mode: int) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(draft, mode)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
