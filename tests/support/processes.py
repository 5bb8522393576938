"""Looking at the processes that a gateway has started."""

from contextlib import suppress

import psutil


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            if child.cmdline()[-1:] and child.cmdline()[-1].endswith("worker/main.py"):
                found.append(child)
    return found
