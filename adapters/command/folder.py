"""A task's working folder: the caller's files in, and the program's files out."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from isthmus.gateway.agents.offers import named_file
from isthmus.gateway.config.limits import Limits
from isthmus.gateway.errors import Stopped
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.parts import File

_LONGEST_NAME = 200
"""Bytes."""
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
_NOT_OUTPUT = ("__pycache__", "node_modules")


def write_files(folder: Path, files: Iterable[File]) -> dict[str, str]:
    """Returns the digest of each by the name that it got."""
    written: dict[str, str] = {}
    for file in files:
        wanted = name = _file_name(file.name)
        number = 1
        while (folder / name).exists():
            number += 1
            name = f"{Path(wanted).stem}-{number}{Path(wanted).suffix}"
        (folder / name).write_bytes(file.content or b"")
        written[name] = short_hash(file.content or b"", 32)
    return written


def _file_name(name: str | None) -> str:
    """A caller chooses it, so it may not lead out of the folder, be a tool's hidden settings or read as an option."""
    last = re.split(r"[/\\]", name or "")[-1]
    plain = _UNSAFE.sub("_", last).strip().rstrip(".")
    plain = plain.encode()[-_LONGEST_NAME:].decode(errors="ignore")
    return re.sub(r"^[.-]", "_", plain) or "file"


def read_files(folder: Path, given: dict[str, str], limits: Limits) -> list[File]:
    """Those that the program made or changed. Raises `Stopped` past a limit."""
    files: list[File] = []
    left = limits.remote_bytes
    for path in _ordinary_files(folder):
        name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
        with path.open("rb") as stream:
            content = stream.read(limits.remote_bytes + 1)
        if given.get(name) == short_hash(content, 32):
            continue
        left -= len(content)
        if left < 0:
            raise Stopped("error", f"It left more than {limits.remote_bytes:,} bytes of files (limits.remote_bytes).")
        if len(files) == limits.parts:
            raise Stopped("error", f"It left more than {counted(limits.parts, 'file')} (limits.parts).")
        files.append(named_file(name, content))
    return files


def _ordinary_files(folder: Path) -> Iterator[Path]:
    """Links are not followed, since they could lead to any file of the gateway's."""
    if folder.is_symlink():
        return
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_OUTPUT)
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if stat.S_ISREG(path.lstat().st_mode):
                yield path
