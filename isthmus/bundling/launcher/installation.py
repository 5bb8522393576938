"""A bundle's own folder on the desktop. The application replaces the bundle at an update, and this folder stays."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

_LOCK_SECONDS = 3600
_UNUSED_SECONDS = 7 * 24 * 3600


def data_folder(platform: str, environment: Mapping[str, str], user: Path) -> Path:
    """Where the user's bundles keep their folders."""
    if platform == "darwin":
        return user / "Library" / "Application Support" / "isthmus-bundles"
    if platform == "win32":
        return Path(environment.get("LOCALAPPDATA") or user / "AppData" / "Local") / "isthmus-bundles"
    return Path(environment.get("XDG_DATA_HOME") or user / ".local" / "share") / "isthmus-bundles"


class Installation:
    """The home that a bundle serves, and the Python environment that serves it."""

    def __init__(self, bundle: Path, folder: Path, home_digest: str, runtime_digest: str) -> None:
        self._bundle = bundle
        self._folder = folder
        self._home_digest = home_digest
        # An environment does not outlive the Python that it was made from.
        key = sha256(os.fsencode(f"{runtime_digest} {sys.base_prefix} {sys.version}")).hexdigest()[:12]
        self._runtime = folder / "runtimes" / key
        self._environment = self._runtime / "env"
        self.home = folder / "home"
        self.python = self._place("scripts") / ("python.exe" if os.name == "nt" else "python")

    def prepare(self) -> None:
        """Does whatever is still undone. Raises `OSError`, `sqlite3.Error` or `CalledProcessError`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked():
            if not ((self._runtime / "ready").exists() and self.python.exists()):
                self._install()
            (self._runtime / "ready").touch()
            self._update_home()
            self._remove_unused_runtimes()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The application starts a server twice at once. SQLite's is the one lock that Python has on every system."""
        with closing(sqlite3.connect(self._folder / "lock", timeout=_LOCK_SECONDS)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield

    def _place(self, name: str) -> Path:
        prefix = str(self._environment)
        return Path(sysconfig.get_path(name, "venv", {"base": prefix, "platbase": prefix}))

    def _install(self) -> None:
        self._runtime.mkdir(parents=True, exist_ok=True)
        # An application that ran `uv sync` at install has left a lock file and a full cache, so this needs no network.
        for name in ("pyproject.toml", "uv.lock"):
            if (self._bundle / name).exists():
                shutil.copyfile(self._bundle / name, self._runtime / name)
        environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        subprocess.run(
            [os.environ.get("UV", "uv"), "sync", "--directory", self._runtime, "--python", sys.executable],
            env={**environment, "UV_PROJECT_ENVIRONMENT": str(self._environment)},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            check=True,
        )
        # As plain files rather than a requirement, so that no installer ever looks its name up.
        for name in _files(self._bundle / "packages"):
            _copy(self._bundle / "packages" / name, self._place("purelib") / name)

    def _update_home(self) -> None:
        """Replaces the YAML, and the other files that differ from the last bundle's. Agents may write to the rest."""
        record, source = self._folder / "home.json", self._bundle / "home"
        last = json.loads(record.read_bytes()) if record.exists() else {"digest": None, "files": {}}
        names = _files(source)
        if last["digest"] == self._home_digest and all((self.home / name).exists() for name in names):
            return
        before, now = last["files"], {name: _hash(source / name) for name in names}
        due = [
            name for name in names if _is_yaml(name) or before.get(name) != now[name] or not (self.home / name).exists()
        ]
        # If this is cut short, the next start copies these again, whichever version it is of.
        _write(record, {"digest": None, "files": before | dict.fromkeys(due)})
        for name in before.keys() - now.keys():
            with suppress(FileNotFoundError, NotADirectoryError):
                if _is_yaml(name) or before[name] in (None, _hash(self.home / name)):
                    (self.home / name).unlink()
        for name in due:
            _copy(source / name, self.home / name)
        _write(record, {"digest": self._home_digest, "files": now})

    def _remove_unused_runtimes(self) -> None:
        """Not at once, since the bundle's last version may still be running."""
        for ready in self._runtime.parent.glob("*/ready"):
            if time.time() - ready.stat().st_mtime > _UNUSED_SECONDS:
                ready.unlink()
                shutil.rmtree(ready.parent, ignore_errors=True)


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _hash(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def _copy(source: Path, target: Path) -> None:
    content = source.read_bytes()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    # Not every application keeps the modes in an archive.
    if content.startswith(b"#!"):
        target.chmod(0o755)


def _write(path: Path, value: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value))
    draft.replace(path)
