"""Makes the project's virtual environment from pinned versions, and prints the path of its Python.

    python3 scripts/environment.py [EXTRA]

It does nothing while the environment matches pyproject.toml and constraints.txt. Everything else it has to say
goes to stderr, because `scripts/isthmus mcp` must keep stdout for the protocol.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def call(*command: object) -> None:
    if subprocess.run(
        [str(word) for word in command], cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr
    ).returncode:
        sys.exit(f"Could not set up {VENV}; the reason is above.")


def install(target: str) -> None:
    uv = shutil.which("uv")
    if not PYTHON.exists():
        call(*([uv, "venv", "-q", "--python", sys.executable] if uv else [sys.executable, "-m", "venv"]), VENV)
    if uv:
        installer = [uv, "pip", "install", "--python", PYTHON, "--compile-bytecode"]
    else:
        call(PYTHON, "-c", "import ensurepip, importlib.util; importlib.util.find_spec('pip') or ensurepip.bootstrap()")
        installer = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check"]
    call(*installer, "-q", "-c", "constraints.txt", "-e", target)


def main(extra: str = "") -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an old Python runs first
        sys.exit("Isthmus needs Python 3.11 or later. Set PYTHON to one.")
    pins = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    wanted = hashlib.sha256(pins + bytes(ROOT)).hexdigest()
    stamp = VENV / f"installed-{extra or 'base'}"
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Setting up {VENV}. The first time, this may take a minute or two.", file=sys.stderr)
        install(f".[{extra}]" if extra else ".")
        stamp.write_text(wanted)
    print(PYTHON)


if __name__ == "__main__":
    main(*sys.argv[1:])
