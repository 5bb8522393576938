"""Where the home is, and the files that a new one starts with."""

import os
import shutil
import tempfile
from pathlib import Path

from platformdirs import user_data_path

from isthmus.gateway.home.listing import SETTINGS

# Cards come last, since their folder is the sign that a home is whole.
_STARTERS = ("policies", SETTINGS[0], "tests/access.yaml", "cards")


def find_home(option: Path | None) -> Path:
    """The absolute path of the home. Links are kept, so that one can be pointed at a new release while serving."""
    if chosen := chosen_home(option):
        return chosen
    home = user_data_path("isthmus", appauthor=False)
    if not (home / "cards").is_dir():
        write_starters(home)
    return home


def chosen_home(option: Path | None) -> Path | None:
    """The home that is named, or that is the working directory. With neither, the user's own is used."""
    if named := option or os.environ.get("ISTHMUS_HOME"):
        return Path(os.path.expanduser(named)).absolute()
    here = Path.cwd()
    is_home = os.path.isdir(here / "cards") or any(os.path.isfile(here / name) for name in SETTINGS)
    return here if is_home else None


def write_starters(directory: Path) -> list[tuple[Path, bool]]:
    """Each starter's path, and whether this call wrote it. Never overwrites. Raises `OSError`.

    Everything is first copied beside its place and then moved in, so processes may do this at the same time.
    """
    package = Path(__file__).parent
    source = package / "starters" if (package / "starters").is_dir() else package.parent
    directory.mkdir(parents=True, exist_ok=True)
    outcome = []
    with tempfile.TemporaryDirectory(prefix=".starters-", dir=directory) as scratch:
        for name in _STARTERS:
            files = [file.relative_to(source) for file in _files(source / name)]
            for file in files:
                (scratch / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / file, scratch / file)
            whole = _move_folder(Path(scratch, name), directory / name)
            outcome += [(directory / file, whole or _add_file(scratch / file, directory / file)) for file in files]
    return outcome


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = (file for file in path.rglob("[!.]*") if file.is_file() and "__pycache__" not in file.parts)
    return sorted(found)


def _move_folder(staged: Path, target: Path) -> bool:
    if not staged.is_dir() or os.path.lexists(target):
        return False
    try:
        staged.rename(target)
    except OSError:
        if not target.is_dir():
            raise
        return False
    return True


def _add_file(staged: Path, target: Path) -> bool:
    # Beside its .yml twin, a starter would make the home invalid.
    if os.path.lexists(target) or (target.suffix == ".yaml" and target.with_suffix(".yml").exists()):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Unlike a rename, a link fails if another process got there first.
        os.link(staged, target)
    except FileExistsError:
        return False
    except OSError:
        # Some file systems have no links.
        shutil.move(staged, target)
    return True
