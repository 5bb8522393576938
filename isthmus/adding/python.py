"""Loading a Python agent in its own environment, and writing the card for it."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from isthmus.adapters.frameworks.worker_process import ENVIRONMENTS, LoadFailed, WorkerProcess
from isthmus.adding.cards import Added, check_free, fitted, read_back, tidy, write_card, written
from isthmus.gateway.errors import Invalid
from isthmus.gateway.home.live import Home
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.wiring.core import assembled

_USUAL_NAMES = ("agent", "agents", "main", "app", "graph", "__init__")
_FRAMEWORKS = {
    "adk": "an agent of ADK",
    "langgraph": "a graph of LangGraph",
    "pydantic-ai": "an agent of Pydantic AI",
    "openai-agents": "an agent of OpenAI Agents",
    "strands": "an agent of Strands",
    "function": "an async function",
}


async def add_python(home: Home, name: str | None, description: str | None, keys: dict[str, Any]) -> Added:
    """`keys` has paths as they were typed. Raises `Invalid`, and then has written nothing."""
    where, _, target = keys["entry"].rpartition(":")
    if not (where.endswith(".py") and target.isidentifier()):
        raise Invalid(f'Name the agent as FILE.py:NAME, such as shop.py:agent, not "{keys["entry"]}".')
    file = Path(os.path.abspath(os.path.expanduser(where)))
    if not file.is_file():
        raise Invalid(f"There is no file {file}.")
    check_free(home, name := name or fitted(file.parent.name if file.stem in _USUAL_NAMES else file.stem))
    python = _given(keys["interpreter"]) if "interpreter" in keys else _python_of(file)
    keys = {**keys, "entry": f"{_from_cards(home, file)}:{target}"}
    if python:
        keys["interpreter"] = _from_cards(home, python)
    draft = read_back(home, name, written(keys, "A draft."))
    assert isinstance(draft, PythonCard)
    framework, own_description = await _load(home, draft, python)
    what = _FRAMEWORKS[framework]
    description = description or tidy(own_description or "")
    warnings = (
        [] if description else ["Say in the card's description what it does: models and people choose it by that text."]
    )
    path = write_card(home, name, written(keys, description or f"{what[0].upper()}{what[1:]}."))
    return Added(path, f"{what}. It runs with {python or 'the same Python as Isthmus'}", warnings)


async def _load(home: Home, card: PythonCard, python: Path | None) -> tuple[str, str | None]:
    card.directory.mkdir(exist_ok=True)
    async with assembled(home, works=False, resident=False) as parts:
        worker = WorkerProcess(card, home, parts.children, parts.models.local)
        try:
            await worker.start()
        except LoadFailed as error:
            used = f"It was tried with {python or sys.executable}; --interpreter names another Python."
            raise Invalid(f"{error}\n{used} No card was written.") from None
        worker.discard()
    return worker.framework, worker.description


def _given(interpreter: str) -> Path:
    """Links are kept: an environment's Python is one, and is another Python once it is resolved."""
    path = Path(os.path.abspath(shutil.which(interpreter) or os.path.expanduser(interpreter)))
    return _python_in(path) if path.is_dir() else path


def _python_of(file: Path) -> Path | None:
    """That of the nearest environment above the file, else the active one's. None if that is the gateway's own."""
    nearby = (parent / name for parent in file.parents for name in ENVIRONMENTS)
    active = (Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    found = next((folder for folder in (*nearby, *active) if _python_in(folder).is_file()), None)
    return None if found is None or found.resolve() == Path(sys.prefix).resolve() else _python_in(found)


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _from_cards(home: Home, path: Path) -> str:
    """Relative if it is in the home or beside it, so that the two can be moved together."""
    top = Path(os.path.abspath(home.path))
    near = top.resolve() == top and path.is_relative_to(top.parent if top.parent != Path(top.anchor) else top)
    return Path(os.path.relpath(path, top / "cards") if near else path).as_posix()
