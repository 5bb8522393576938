"""The variables that a server's launcher needs. A card's program is given none that the card does not name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

_POSIX = ("PATH", "HOME")
_WINDOWS = ("PATH", "PATHEXT", "COMSPEC", "APPDATA", "LOCALAPPDATA", "USERPROFILE", "PROGRAMFILES", "TEMP")
_NETWORK = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR"
_PYTHON = r"python[\d.]*w?|py"
_CONTAINERS = "docker|podman|nerdctl"
# By the program's name: where it finds its packages, its cache or its daemon. Each is passed on only if it is set.
_SETTINGS = {
    "npx|npm|node|pnpm|pnpx|yarn|bun|bunx|deno|tsx": (
        f"{_NETWORK} NODE_EXTRA_CA_CERTS NODE_PATH NPM_CONFIG_REGISTRY NPM_CONFIG_CACHE NPM_CONFIG_PREFIX "
        "NPM_CONFIG_USERCONFIG NPM_CONFIG_CAFILE NPM_CONFIG_OFFLINE VOLTA_HOME PNPM_HOME BUN_INSTALL DENO_DIR"
    ),
    "uvx|uv|pipx|poetry|pdm": (
        f"{_NETWORK} REQUESTS_CA_BUNDLE UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS "
        "UV_CACHE_DIR UV_TOOL_DIR UV_PYTHON UV_PYTHON_INSTALL_DIR UV_CONFIG_FILE UV_NATIVE_TLS UV_OFFLINE "
        "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CERT PIPX_HOME XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME "
        "PYENV_ROOT PYENV_VERSION"
    ),
    _PYTHON: f"{_NETWORK} REQUESTS_CA_BUNDLE PYTHONPATH PYTHONUSERBASE VIRTUAL_ENV PYENV_ROOT PYENV_VERSION",
    _CONTAINERS: (
        "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY CONTAINER_HOST XDG_RUNTIME_DIR"
    ),
    "java|jbang": f"{_NETWORK} JAVA_HOME",
    "dotnet|dnx": f"{_NETWORK} DOTNET_ROOT",
    "go": f"{_NETWORK} GOPATH GOPROXY GOCACHE",
}
_FOR_DOCKER = (*_POSIX, *_WINDOWS, *_SETTINGS[_CONTAINERS].split())
LAUNCHER_VARIABLES = frozenset((*_POSIX, *_WINDOWS, *" ".join(_SETTINGS.values()).split()))


def program_name(word: str) -> str:
    """Without its folder, its version as a package, or the ending that Windows gives it."""
    return re.sub(r"\.(exe|cmd|bat)$|(?<=.)@.*", "", PureWindowsPath(word).name.lower())


def unwrapped(command: Sequence[str]) -> Sequence[str]:
    """On Windows, `npx` is commonly started as `cmd /c npx`."""
    wrapped = len(command) > 2 and program_name(command[0]) == "cmd" and command[1].lower() == "/c"
    return command[2:] if wrapped else command


def with_environment(command: Sequence[str], env: dict[str, str], pass_env: list[str]) -> dict[str, Any]:
    """The keys of a card that starts `command` as it would start from this shell, with these variables."""
    if os.path.isabs(command[0]) and re.fullmatch(_PYTHON, program_name(command[0])):
        # A Python that is named by its full path finds its packages by itself.
        needed = ["PYTHONPATH"] if os.environ.get("PYTHONPATH") else []
    else:
        needed = [*launcher_variables(command), *forwarded(command)]
    passed = [*(name for name in needed if name not in env), *pass_env]
    return {"command": _forwarding(command, [*env, *pass_env]), "env": env, "pass_env": list(dict.fromkeys(passed))}


def launcher_variables(command: Sequence[str]) -> list[str]:
    program = program_name(unwrapped(command)[0])
    settings = next((names for launchers, names in _SETTINGS.items() if re.fullmatch(launchers, program)), _NETWORK)
    wanted = settings.split()
    if sys.platform == "win32":
        return [*_WINDOWS, *filter(os.environ.get, wanted)]
    wanted += [name.lower() for name in wanted if name.endswith("_PROXY") or name.startswith("NPM_")]
    return [*_POSIX, *filter(os.environ.get, wanted)]


def runs_container(command: Sequence[str]) -> bool:
    return bool(re.fullmatch(_CONTAINERS, program_name(unwrapped(command)[0]))) and "run" in command


def forwarded(command: Sequence[str]) -> list[str]:
    """The variables that `docker run -e NAME` takes from its own environment."""
    if not runs_container(command):
        return []
    return re.findall(r"\0(?:-e\0?|--env[\0=])([A-Za-z_]\w*)(?=\0)", "\0".join(command), re.ASCII)


def _forwarding(command: Sequence[str], variables: Iterable[str]) -> list[str]:
    """A container sees only the variables that its command names, so those that it lacks are added."""
    if not runs_container(command):
        return list(command)
    named, at = forwarded(command), command.index("run") + 1
    options = [word for name in variables if name not in (*named, *_FOR_DOCKER) for word in ("-e", name)]
    return [*command[:at], *options, *command[at:]]
