"""Installing other people's programs, and starting a server and timing that."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]


def environment(name, packages, python):
    """The `bin` folder of a peer's environment. uv finds the Python; set PYTHON312 if it cannot."""
    folder, uv = ROOT / ".cache" / "peers" / name, shutil.which("uv") or sys.exit("Installing the peers needs uv.")
    if not (folder / "installed").exists():
        subprocess.run([uv, "venv", "-q", "--clear", "--python", python, folder], check=True)
        subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def ask(url, token="", body=None):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read()


@contextmanager
def launched(command, folder, ready_url, env=None):
    """Yields the process, and the seconds until it first answered `ready_url`."""
    start, bare = time.perf_counter(), {"PATH": os.defpath, "HOME": str(folder), **(env or {})}
    with (folder / "output").open("w") as output:
        process = subprocess.Popen([*map(str, command)], cwd=folder, env=bare, stdout=output, stderr=output)
    try:
        while True:
            assert process.poll() is None and time.perf_counter() - start < 180, (folder / "output").read_text()
            try:
                ask(ready_url)
                break
            except OSError:
                time.sleep(0.02)
        yield process, time.perf_counter() - start
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def timed(*arguments):
    """As `launched`, but with the median of three starts."""
    earlier = []
    for _ in range(2):
        with launched(*arguments) as (_, seconds):
            earlier.append(seconds)
    with launched(*arguments) as (process, seconds):
        yield process, statistics.median([*earlier, seconds])
