"""Other people's clients and servers, each installed in an environment of its own under .cache/.

They are used when CI or ISTHMUS_TEST_OUTSIDE is set, and then a missing one is a failure. Otherwise their tests skip.
Call these from a fixture or a test that is marked with `slow_install`.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
slow_install = pytest.mark.timeout(900)


def wanted():
    return bool(os.environ.get("CI") or os.environ.get("ISTHMUS_TEST_OUTSIDE"))


def lacking(what):
    """Skips the test, or in CI fails it."""
    if wanted():
        pytest.fail(f"This test needs {what}.")
    pytest.skip(f"needs {what}; `.ci/run` installs it and runs this test")


def program(name):
    """The path of a program. `scripts/tools` puts those that a machine lacks in .cache/tools."""
    return shutil.which(name, path=f"{CACHE / 'tools' / 'bin'}{os.pathsep}{os.environ['PATH']}") or lacking(name)


def python_environment(*packages):
    """The Python of an environment that has these pinned packages."""

    def install(folder):
        _call(sys.executable, "-m", "venv", "--without-pip", folder)
        _call(sys.executable, "-m", "uv", "pip", "install", "--python", folder / "bin/python", "-q", *packages)

    return _installed("python", packages, install) / "bin/python"


def node_folder(*packages):
    """A folder whose node_modules has these pinned packages. Run programs in it with `node_environment()`."""

    def install(folder):
        flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", folder]
        _call(program("npm"), "install", *flags, *packages, env=node_environment())

    return _installed("node", packages, install)


def node_environment():
    return {**os.environ, "PATH": f"{Path(program('node')).parent}{os.pathsep}{os.environ['PATH']}"}


def _installed(kind, packages, install):
    if not wanted():
        lacking(", ".join(packages))
    import fcntl

    folder = CACHE / f"{kind}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".installing").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            install(folder)
            (folder / ".done").touch()
    return folder


def _call(*command, env=None):
    done = subprocess.run([*map(str, command)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
