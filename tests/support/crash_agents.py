"""`python` agents that show what was done twice. Each one's message is a path, beside which it keeps its notes."""

import asyncio
import os
from pathlib import Path

from isthmus import Run


def notes(path, what):
    """The processes that have done `what`, in order."""
    file = Path(f"{path}.{what}")
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def _note(path, what):
    with open(f"{path}.{what}", "a") as file:
        file.write(f"{os.getpid()}\n")
    return os.getpid()


async def _until(path):
    while not Path(path).exists():
        await asyncio.sleep(0.02)


async def stepper(run: Run):
    """Does `first`, then `second`, which lasts until its path exists. It answers with who did each."""

    async def second():
        pid = _note(run.text, "second")
        try:
            await _until(run.text)
        except asyncio.CancelledError:
            _note(run.text, "canceled")
            raise
        return pid

    return f"{await run.step('first', _note, run.text, 'first')} {await run.step('second', second)}"


async def ticker(run: Run):
    """Streams the numbers up to 200. It stops at 50 until its path exists."""
    for number in range(200):
        if number == 50:
            await _until(run.text)
        await run.emit(f"{number} ", name="numbers", append=number > 0, last=number == 199)
        await asyncio.sleep(0.002)


async def poison(run: Run):
    await _until(run.text)
    _note(run.text, "killed")
    os._exit(9)
