"""The Python that a bundle runs on: Isthmus as plain files, and its dependencies at the versions installed here."""

from __future__ import annotations

import json
import re
import sys
import tomllib
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import isthmus
from isthmus.bundling.archive import Files
from isthmus.bundling.files import CannotTravel

PACKAGE = Path(isthmus.__file__).parent

_REQUIREMENT = re.compile(r"([\w.-]+)\s*(?:\[([^]]*)\])?")
_EXTRA = re.compile(r"""\bextra\s*==\s*["']([\w.-]+)["']""")
_NOT_SOURCE = re.compile(r"\..*|__pycache__|starters|.*(\.pyc|\.orig|~)")


def source_files(folder: Path) -> Files:
    """Follows links, since in a checkout `gateway` and `adapters` are links."""
    files: Files = {}
    for path in folder.iterdir():
        if _NOT_SOURCE.fullmatch(path.name):
            continue
        if path.is_dir():
            files |= {f"{path.name}/{name}": content for name, content in source_files(path).items()}
        else:
            files[path.name] = path.read_bytes()
    return files


def distributions_for(module: Sequence[str]) -> set[str]:
    """Those installed here that provide a module. Raises `CannotTravel` if no other machine could install one."""
    names = set(_providers().get(module[0], ()))
    # Many share a namespace such as `google`.
    for depth in range(2, len(module) + 1):
        if len(names) > 1:
            names = {name for name in names if _provides(name, module[:depth])} or names
    for name in _closure(names):
        if name == "isthmus":
            raise CannotTravel(f'it imports "{module[0]}", which depends on Isthmus, and no package index has that.')
        if metadata.distribution(name).read_text("direct_url.json"):
            raise CannotTravel(f'it needs "{name}", which was installed here from a folder or a URL, not an index.')
    return set(map(_canonical, names))


def project_file(extras: Collection[str], distributions: Collection[str]) -> bytes:
    """A `pyproject.toml`. It has versions and no lock, since a lock names the index that this machine uses."""
    required = sorted({*own_requirements(extras), *distributions})
    pins = [pin for name in sorted(_closure(required)) for pin in _pins(name)]
    return (
        "[project]\n"
        'name = "isthmus-bundle"\n'
        'version = "0"\n'
        f'requires-python = "{python_versions()}"\n'
        f"dependencies = {json.dumps(required, indent=4)}\n\n"
        "[tool.uv]\n"
        "package = false\n"
        f"constraint-dependencies = {json.dumps(pins, indent=4)}\n"
    ).encode()


def python_versions() -> str:
    """The installed versions are known to work together only on the Python that they are installed in."""
    return f"=={sys.version_info.major}.{sys.version_info.minor}.*"


def own_requirements(extras: Collection[str] = ()) -> list[str]:
    if (PACKAGE / "starters").is_dir():
        lines = _for_extras(metadata.requires("isthmus") or (), extras)
        return [line.partition(";")[0] if _EXTRA.search(line) else line for line in lines]
    # A checkout's metadata is only as new as its last install, and also names what makes it editable.
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [*project["dependencies"], *(line for extra in extras for line in project["optional-dependencies"][extra])]


def _pins(name: str) -> list[str]:
    # No index has a version with a local part, such as 2.1+cpu.
    pin = f"{name}=={metadata.version(name).partition('+')[0]}"
    if name != "cryptography":
        return [pin]
    # From 49 on it has no wheel for Intel Macs, and building it takes a Rust compiler.
    return [
        f"{pin}; sys_platform != 'darwin' or platform_machine != 'x86_64'",
        f"{name}<49; sys_platform == 'darwin' and platform_machine == 'x86_64'",
    ]


def _closure(requirements: Iterable[str]) -> set[str]:
    """The names of all that is installed for them. Markers are not weighed: a pin too many installs nothing."""
    names, seen, pending = set(), set(), list(requirements)
    while pending:
        found = _REQUIREMENT.match(pending.pop())
        if not found or found[0] in seen:
            continue
        seen.add(found[0])
        try:
            lines = metadata.requires(found[1]) or ()
        except metadata.PackageNotFoundError:
            continue
        names.add(_canonical(found[1]))
        pending += _for_extras(lines, re.findall(r"[\w.-]+", found[2] or ""))
    return names


def _for_extras(lines: Iterable[str], extras: Collection[str]) -> list[str]:
    wanted = set(map(_canonical, extras))
    conditions = ((line, set(map(_canonical, _EXTRA.findall(line)))) for line in lines)
    return [line for line, named in conditions if not named or named & wanted]


@cache
def _providers() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _provides(name: str, module: Sequence[str]) -> bool:
    return any(file.with_suffix("").parts[: len(module)] == tuple(module) for file in metadata.files(name) or ())


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
