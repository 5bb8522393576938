"""Starts the gateway that a bundle holds."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path

from .handshake import serve_until_ready
from .installation import Installation, data_folder

ANSWER_PREFIX = "ISTHMUS_ANSWER_"
"""Before the name of each variable that was asked for at install, so that uv does not act on one."""
_NOT_INHERITED = ("ISTHMUS_DATABASE", "ISTHMUS_SECRET_KEY", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


def main(bundle: Path) -> None:
    """With arguments, it runs that command of Isthmus on the bundle's home in place of `mcp`."""
    config = json.loads((bundle / "bundle.json").read_bytes())
    folder = data_folder(sys.platform, os.environ, Path.home()) / config["name"]
    installation = Installation(bundle, folder, config["home_digest"], config["runtime_digest"])
    environment = with_answers(os.environ)
    # Secrets are for the gateway alone, and not for an installer or what it builds.
    for name in [name for name in os.environ if name.startswith(ANSWER_PREFIX)]:
        del os.environ[name]
    programs = (installation.python.parent, environment.get("PATH", os.defpath), os.path.dirname(os.getenv("UV", "")))
    environment["PATH"] = os.pathsep.join(str(each) for each in programs if each)
    python, home = str(installation.python), str(installation.home)
    command = [python, "-P", "-m", "isthmus", "--home", home, *(sys.argv[1:] or ["mcp"])]

    def start() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(command, env=environment, cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    print(f"Isthmus runs with {python} on the home {home}", file=sys.stderr, flush=True)
    ready = _in_background(installation.prepare)
    try:
        if not wait([ready], None if sys.argv[1:] else config["patience_seconds"]).done:
            sys.exit(serve_until_ready(ready, start, config["greeting"]))
        ready.result()
    except subprocess.CalledProcessError:
        sys.exit("The bundle's packages could not be installed; uv says why above. Check the network, and start again.")
    except (OSError, sqlite3.Error) as error:
        sys.exit(f"The bundle could not be set up in {folder}: {error}")
    os.chdir(home)
    if os.name == "nt":
        # There, `exec` ends this process, which the application would take for the server's end.
        sys.exit(subprocess.call(command, env=environment, stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr))
    os.execve(python, command, environment)


def with_answers(given: Mapping[str, str]) -> dict[str, str]:
    """The gateway's environment. A field that was left empty arrives as nothing, or as its own placeholder."""
    environment = {name: value for name, value in given.items() if name not in _NOT_INHERITED}
    for key in [name for name in environment if name.startswith(ANSWER_PREFIX)]:
        name, value = key.removeprefix(ANSWER_PREFIX), environment.pop(key)
        # Windows gives every name in capitals.
        if value.strip() and value.upper() != f"${{user_config.{name}}}".upper():
            environment[name] = value
    return environment


def _in_background(work: Callable[[], None]) -> Future[None]:
    """Unlike an executor's, its thread does not keep the process after the client has gone."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
