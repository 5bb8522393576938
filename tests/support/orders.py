"""One behaviour for agents of every kind and version. It imports nothing of the project's, so old SDKs can run it.

A message gives an order, `do:VERB` or `do:VERB(ARGUMENT)`, anywhere in its text. `carry_out` yields what to do about
it, and each agent says that in its own protocol.
"""

import asyncio
import re
from pathlib import Path

QUESTION = "What is your name?"
FAILURE = "The printer is on fire."
PROGRESS = "Halfway there."
CHUNKS = [f"chunk {number} " for number in range(6)]


def order_in(text):
    """The last order in `text`, as a verb and its argument."""
    return ([("echo", ""), *re.findall(r"do:(\w+)(?:\(([^)]*)\))?", text)])[-1]


async def gate(path):
    """Makes PATH.started, waits until PATH exists, and makes PATH.canceled if it is cut off."""
    Path(f"{path}.started").touch()
    try:
        while not Path(path).exists():
            await asyncio.sleep(0.03)
    except asyncio.CancelledError:
        Path(f"{path}.canceled").touch()
        raise


async def carry_out(text, replies=()):
    """Yields ("progress", text), ("chunk", text, append, last) or ("echo",), and last of all (state, text or None)."""
    verb, argument = order_in(text)
    if verb in ("ask", "auth") and len(replies) < int(argument or 1):
        yield "input-required" if verb == "ask" else "auth-required", QUESTION
        return
    if verb in ("fail", "reject"):
        yield "failed" if verb == "fail" else "rejected", FAILURE
        return
    if verb == "crash":
        raise RuntimeError("It broke.")
    if verb in ("ask", "auth"):
        yield "chunk", f"Hello, {' '.join(replies)}.", False, True
    elif verb == "wait":
        yield "progress", PROGRESS
        await gate(argument)
        yield "chunk", "Released.", False, True
    elif verb == "chunks":
        for number, chunk in enumerate(CHUNKS):
            if argument and number == len(CHUNKS) // 2:
                await gate(argument)
            yield "chunk", chunk, number > 0, number == len(CHUNKS) - 1
    elif verb in ("answer", "twice"):
        yield "chunk", "Forty-two.", False, True
    elif verb == "echo":
        yield ("echo",)
    yield "completed", "Forty-two." if verb in ("twice", "status") else None
