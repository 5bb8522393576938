"""`python` agents that block. Each one's message is a path, whose existence ends the wait."""

import asyncio
import os
import time
from pathlib import Path

from isthmus import Run


def _note(path, what):
    with open(f"{path}.{what}", "a") as file:
        file.write(f"{os.getpid()}\n")


def _block(path):
    _note(path, "began")
    while not Path(path).exists():
        time.sleep(0.01)
    return os.getpid()


async def holder(run: Run):
    """Holds the event loop."""
    return str(_block(run.text))


async def in_step(run: Run):
    return str(await run.step("block", _block, run.text))


async def in_thread(run: Run):
    return str(await asyncio.to_thread(_block, run.text))


async def in_executor(run: Run):
    return str(await asyncio.get_running_loop().run_in_executor(None, _block, run.text))


async def crowded(run: Run):
    """Calls `probe` while all its own threads are taken."""
    blocked = asyncio.gather(*(asyncio.to_thread(_block, run.text) for _ in range(40)))
    await asyncio.sleep(0)
    result = await run.call("probe", "Hello")
    Path(run.text).touch()
    await blocked
    return result.text


async def bulky(run: Run):
    """Its message is the bytes to make, and whether as a `step`, an `emit` or the `answer`."""
    size, how = run.text.split()
    if how == "step":
        await run.step("make", lambda: "ab " * (int(size) // 3))
    elif how == "emit":
        await run.emit("ab " * (int(size) // 3))
        await asyncio.sleep(3600)
    return "ab " * (int(size) // 3) if how == "answer" else "made"
