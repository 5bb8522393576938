"""A bundle's files as a zip: the same bytes for the same files, written whole or not at all."""

import hashlib
import os
import stat
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

Files = dict[str, bytes]
"""Contents by path, with forward slashes."""

_UNIX = 3


def under(folder: str, files: Mapping[str, bytes]) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def digest(files: Mapping[str, bytes]) -> str:
    listing = "".join(f"{hashlib.sha256(files[name]).hexdigest()} {name}\n" for name in sorted(files))
    return hashlib.sha256(listing.encode()).hexdigest()[:12]


def write_archive(path: Path, files: Mapping[str, bytes]) -> None:
    """Raises `OSError`, and then has left `path` as it was."""
    with tempfile.TemporaryDirectory(prefix=".bundle-", dir=path.parent) as scratch:
        draft = Path(scratch, "draft")
        with draft.open("wb") as stream:
            with zipfile.ZipFile(stream, "w") as archive:
                for name in sorted(files):
                    archive.writestr(_entry(name, files[name]), files[name], zipfile.ZIP_DEFLATED)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)


def _entry(name: str, content: bytes) -> zipfile.ZipInfo:
    """With nothing of this machine in it: no time, owner or mode of the file's own."""
    entry = zipfile.ZipInfo(name)
    entry.create_system = _UNIX
    entry.external_attr = (stat.S_IFREG | (0o755 if content.startswith(b"#!") else 0o644)) << 16
    return entry
