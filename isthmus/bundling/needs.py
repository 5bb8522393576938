"""The files, packages and variables that one card needs, found by following what it and its source name."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from isthmus.bundling.archive import Files
from isthmus.bundling.files import CannotTravel, HomeFiles
from isthmus.bundling.packages import distributions_for
from isthmus.bundling.source import Import, Uses, python_uses, script_uses
from isthmus.gateway.home.listing import FOLDERS

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".sh")
_USUAL_SHEBANG = re.compile(rb"#! *(/usr/bin/env|/bin/(ba)?sh)\s")
_MAY_BE_A_PATH = re.compile(r"[^\x00-\x1f\ud800-\udfff]{1,200}")


class Needs:
    """Grows as it is told of what a card names. Each method raises `CannotTravel`."""

    def __init__(self, home: HomeFiles, roots: Sequence[Path]) -> None:
        """`roots` are the folders where the card's imports and relative paths may start."""
        self._home = home
        self._roots = roots
        self.files: Files = {}
        self.distributions: set[str] = set()
        self.variables: set[str] = set()
        self.withheld: set[str] = set()
        """Private files that its source names. It may well do without them, as it does without a `.env`."""
        self.state: set[str] = set()
        """Databases and logs that it names. They travel only if they are asked for."""

    def add_file(self, path: Path) -> None:
        name = self._home.name(path)
        if name in self.files:
            return
        content = self.files[name] = self._home.read(path)
        uses = self._uses(path, content)
        self.variables |= uses.variables
        for each in uses.imports:
            self.add_import(each, path)
        for text in sorted(uses.texts):
            self._add_mentioned(text, path)

    def add_path(self, path: Path) -> None:
        """A file, or all of a folder."""
        for each in self._files_at(path):
            self.add_file(each)

    def add_named(self, text: str, folders: Iterable[Path]) -> None:
        """Whatever `text` names from any of `folders`, as a path or as a glob with an extension or a folder."""
        if not _MAY_BE_A_PATH.fullmatch(text) or os.path.isabs(text):
            return
        is_glob = "*" in text and re.search(r"\.\w+$|^[\w.-]+/", text)
        for folder in folders:
            names = glob.glob(text, root_dir=folder, recursive=True) if is_glob else [text]
            for name in sorted(names):
                self._add_if_wanted(Path(os.path.abspath(folder / name)))

    def add_import(self, wanted: Import, importer: Path) -> None:
        top = wanted.parts[0]
        if not wanted.level and (top == "isthmus" or top in sys.stdlib_module_names):
            return
        roots = importer.parents[wanted.level - 1 : wanted.level] if wanted.level else (importer.parent, *self._roots)
        modules = [path for root in roots for path in _modules(root, wanted.parts)]
        for path in modules:
            self.add_file(path)
        if modules or wanted.level:
            return
        found = distributions_for(wanted.parts)
        if not (found or wanted.optional or any((root / top).is_dir() for root in roots)):
            raise CannotTravel(f'it imports "{top}", which is neither in the home nor installed beside Isthmus.')
        self.distributions |= found

    def _uses(self, path: Path, content: bytes) -> Uses:
        name, first = self._home.name(path), content.partition(b"\n")[0]
        if path.suffix == ".py" or (first.startswith(b"#!") and b"python" in first):
            try:
                return python_uses(content)
            except (SyntaxError, ValueError, RecursionError):
                raise CannotTravel(f"{name} is not valid Python.") from None
        if path.suffix not in _SCRIPTS and not first.startswith(b"#!"):
            return Uses()
        folders = filter(self._home.holds, path.parents)
        if path.suffix in _SCRIPTS[:-1] and any((folder / "node_modules").is_dir() for folder in folders):
            raise CannotTravel(
                f"{name} has a node_modules folder, which stays here. Publish it, and start it with npx."
            )
        return script_uses(content)

    def check_shebang(self, program: Path) -> None:
        name = self._home.name(program)
        if not _USUAL_SHEBANG.match(self.files[name]):
            raise CannotTravel(f'{name} does not start with "#!/usr/bin/env", so its interpreter is this machine\'s.')

    def _add_mentioned(self, text: str, source: Path) -> None:
        if _MAY_BE_A_PATH.fullmatch(text) and os.path.isabs(text) and self._is_the_users(Path(text)):
            raise CannotTravel(f"{self._home.name(source)} has an absolute path, {text}. Start it from the file's own.")
        self.add_named(text, dict.fromkeys((source.parent, *self._roots)))
        if re.fullmatch(r"\.\w+", text):
            self._add_if_wanted(source.with_suffix(text))

    def _is_the_users(self, path: Path) -> bool:
        return os.path.isfile(path) and (self._home.holds(path) or path.is_relative_to(Path.home()))

    def _add_if_wanted(self, path: Path) -> None:
        """A text such as "." or "cards" names a folder by chance, and must not bring all of the home along."""
        home = self._home
        if not os.path.exists(path) or home.is_configuration(path):
            return
        broad = (*self._roots, *(home.home / folder for folder in FOLDERS))
        if path.is_dir() and (not home.holds(path) or any(folder.is_relative_to(path) for folder in broad)):
            return
        if home.is_private(path):
            self.withheld.add(home.name(path))
            return
        for each in self._files_at(path):
            if home.is_state(each):
                self.state.add(home.name(each))
            else:
                self.add_file(each)

    def _files_at(self, path: Path) -> Iterable[Path]:
        self._home.name(path)
        return self._home.within(path) if path.is_dir() else [path]


def _modules(root: Path, parts: Sequence[str]) -> list[Path]:
    """The files that importing a dotted name from `root` runs."""
    steps = (root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1))
    candidates = (path for step in steps for path in (step / "__init__.py", step.with_name(f"{step.name}.py")))
    return [path for path in candidates if os.path.isfile(path)]
