"""A program that outlives the gateway just long enough to end its children, however the gateway died.

It reads lines such as `["+", "group", 123]` and `["-", "folder", "/tmp/x"]`. When its input closes, it ends each
process group and removes each folder that was added and not taken away. It needs only the standard library.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time

GRACE = 0.5
"""Seconds that a program gets to end its own children, which may be in other groups."""


def kill_group(pid: int, *, politely: bool = False) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGTERM if politely else signal.SIGKILL)


def main() -> None:
    held: dict[str, set[int | str]] = {"group": set(), "folder": set()}
    for line in sys.stdin:
        sign, kind, value = json.loads(line)
        (held[kind].add if sign == "+" else held[kind].discard)(value)
    for pid in held["group"]:
        kill_group(int(pid), politely=True)
    if held["group"]:
        time.sleep(GRACE)
    for pid in held["group"]:
        kill_group(int(pid))
    for folder in held["folder"]:
        shutil.rmtree(str(folder), ignore_errors=True)


if __name__ == "__main__":
    main()
