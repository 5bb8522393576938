"""Which files of a home count, and whether any has changed."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from isthmus.gateway.config.problems import Problem

SETTINGS = ("isthmus.yaml", "isthmus.yml")
FOLDERS = ("cards", "policies")
CASES = "tests"

_YAML = re.compile(r"\.ya?ml\Z", re.IGNORECASE)
_NEARLY_YAML = re.compile(r"[._,]\s*(ya?ml|yam|ymal|yalm|yaml+|ym|yl|aml)\b", re.IGNORECASE)
_IGNORED = re.compile(
    r"^[.#~]|^__pycache__$|^(thumbs\.db|desktop\.ini)$|(~|___|\.(bak|backup|old|orig|rej|save|sw.|te?mp|crswap|disabled))"
    r"(\.?\d+)?$",
    re.IGNORECASE,
)


@dataclass
class Listing:
    """Paths are relative to the home, with forward slashes."""

    settings: list[str] = field(default_factory=list)
    cards: list[str] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def list_home(home: Path) -> Listing:
    listing = Listing()
    try:
        names = [entry.name for entry in _entries(home)]
    except OSError as error:
        message = f'this folder cannot be read ({error.strerror}). "isthmus init" makes a new home.'
        return Listing(problems=[Problem(str(home), None, message)])
    listing.settings = [name for name in SETTINGS if os.path.lexists(home / name)]
    if len(listing.settings) > 1:
        listing.problems.append(Problem(SETTINGS[1], None, f"{SETTINGS[0]} is there too. Keep one of them."))
    absent = [] if listing.settings else [SETTINGS[0]]
    for folder, files in zip(FOLDERS, (listing.cards, listing.policies), strict=True):
        if os.path.lexists(home / folder):
            files += _files(home, folder, listing.problems)
        else:
            absent.append(folder)
    for name in names:
        meant = get_close_matches(name.lower(), absent, n=1, cutoff=0.7)
        if meant and os.path.isdir(home / name) == (meant[0] in FOLDERS):
            listing.problems.append(Problem(name, None, f'this is not read. Did you mean "{meant[0]}"?', "warning"))
    return listing


def list_cases(home: Path, problems: list[Problem]) -> list[str]:
    """The files that `isthmus test` reads. A gateway does not."""
    return _files(home, CASES, problems) if os.path.lexists(home / CASES) else []


def stamp(home: Path) -> object:
    """Differs after any change to a file that counts. It follows links, so it sees one being pointed elsewhere."""
    paths = [os.path.join(home, name) for name in SETTINGS]
    states: list[object] = []
    for folder in FOLDERS:
        try:
            entries = _entries(os.path.join(home, folder))
            # An agent that keeps writing to a file beside its card must not hold off every reload.
            paths += [each.path for each in entries if _NEARLY_YAML.search(each.name) or each.name.endswith(".py")]
        except OSError as error:
            states.append((folder, error.errno))
    for path in paths:
        try:
            status = os.stat(path)
            states.append((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError as error:
            states.append((path, error.errno))
    return states


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not _IGNORED.search(entry.name)), key=lambda entry: entry.name)


def _files(home: Path, folder: str, problems: list[Problem]) -> list[str]:
    try:
        entries = _entries(home / folder)
    except OSError as error:
        problems.append(Problem(folder, None, f"this folder cannot be read ({error.strerror})."))
        return []
    files = []
    for entry in entries:
        file = f"{folder}/{entry.name}"
        if os.path.isdir(entry):
            message = f"this is not read, being in a subfolder. Move it to {folder}/."
            # A project's own test suite may share the folder, with any number of files.
            unread = _yaml_under(entry.path)[: 1 if folder == CASES else None]
            problems += (Problem(f"{file}/{name}", None, message, "warning") for name in unread)
        elif _YAML.search(entry.name):
            files.append(file)
        # Cards keep their scripts and data beside them. Policies have no such company.
        elif _NEARLY_YAML.search(entry.name) or (folder == "policies" and not entry.name.lower().endswith(".md")):
            problems.append(Problem(file, None, 'this is not read, as its name does not end in ".yaml".', "warning"))
    return files


def _yaml_under(folder: str) -> list[str]:
    found = []
    for directory, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not _IGNORED.search(name) and name != "node_modules")
        wanted = (name for name in sorted(names) if _YAML.search(name) and not _IGNORED.search(name))
        found += [Path(directory, name).relative_to(folder).as_posix() for name in wanted]
    return found
