"""Imports the user's object and finds the adapter for it."""

import ast
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .failures import Failure, is_users_file

# A base class of the object, by its package and name. Comparing names imports no framework.
_FRAMEWORKS = {
    ("google.adk", "BaseAgent"): "adk",
    ("google.adk", "BaseNode"): "adk",
    ("google.adk", "App"): "adk",
    ("langgraph", "Pregel"): "langgraph",
    ("langgraph", "StateGraph"): "langgraph",
    ("pydantic_ai", "AbstractAgent"): "pydantic-ai",
    ("agents.agent", "Agent"): "openai-agents",
    ("strands", "Agent"): "strands",
    ("strands", "MultiAgentBase"): "strands",
}
_SUPPORTED = (
    "an async function, an ADK agent or App, a LangGraph graph, a Pydantic AI agent, an agent of OpenAI Agents, "
    "or a Strands agent, graph or swarm"
)


def load(entry: str, paths: list[str]) -> tuple[str, Any]:
    """The name of the entry's framework, and an adapter that holds its object."""
    source, _, name = entry.rpartition(":")
    if not source or not name:
        raise Failure(f'The entry "{entry}" must be FILE.py:NAME or MODULE:NAME.')
    sys.path[:0] = paths
    module = _import_file(Path(os.path.abspath(source))) if source.endswith(".py") else importlib.import_module(source)
    agent = _find(module, source, name)
    framework = _framework_of(agent)
    if framework is None:
        hint = f" If it builds one, add the line `agent = {name}()` and name that." if inspect.isfunction(agent) else ""
        raise Failure(f"{entry} is of the type {type(agent).__name__}. It must be {_SUPPORTED}.{hint}")
    adapters = importlib.import_module(f".{framework.replace('-', '_')}", __package__)
    return framework, adapters.Adapter(agent)


def users_files() -> list[str]:
    # Some lazy modules import things when any attribute is read in the ordinary way.
    names = [inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values())]
    return sorted({os.path.abspath(name) for name in names if isinstance(name, str) and is_users_file(name)})


def _framework_of(agent: Any) -> str | None:
    for base in type(agent).__mro__:
        for (package, name), framework in _FRAMEWORKS.items():
            if base.__name__ == name and f"{base.__module__}.".startswith(f"{package}."):
                return framework
    if callable(agent) and any(map(inspect.iscoroutinefunction, (agent, type(agent).__call__))):
        return "function"
    return None


def _find(module: ModuleType, source: str, name: str) -> Any:
    found: Any = module
    for step in name.split("."):
        if not hasattr(found, step):
            agents = [key for key, value in vars(module).items() if not key.startswith("_") and _framework_of(value)]
            hint = f"It has: {', '.join(agents)}." if agents else "It has no agent at its top level."
            raise Failure(f'{source} has nothing named "{name}". {hint}')
        found = getattr(found, step)
    return found


def _import_file(path: Path) -> ModuleType:
    """Imports the file under the name that it has in its project, so that it is not imported a second time."""
    if not path.is_file():
        raise Failure(f"There is no file {path}.")
    top = path.parent if _imports_relatively(path) else path
    while top.parent != top and (top.parent / "__init__.py").is_file():
        top = top.parent
    sys.path.insert(0, str(top.parent))
    if top == path:
        return _import_top(path.stem, path)
    # A file in a package may still import its neighbours as a script would.
    sys.path.append(str(path.parent))
    steps = [step for step in path.relative_to(top).with_suffix("").parts if step != "__init__"]
    package = _import_top(top.name, top / "__init__.py")
    return importlib.import_module(".".join([package.__name__, *steps]))


def _imports_relatively(path: Path) -> bool:
    tree = ast.parse(path.read_bytes(), str(path))
    return any(isinstance(node, ast.ImportFrom) and node.level > 0 for node in ast.walk(tree))


def _import_top(name: str, file: Path) -> ModuleType:
    if name in sys.modules or "." in name:
        name = f"_hosted_{name.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # A package need not have an `__init__.py`.
    if file.is_file():
        spec.loader.exec_module(module)
    return module
