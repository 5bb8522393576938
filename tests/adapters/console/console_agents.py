"""`python` agents for the console's tests."""

import asyncio
from pathlib import Path

from isthmus import File, Run


async def filer(run: Run):
    """Its message becomes a file's name and a file's content, and is its answer too."""
    await run.emit(File(run.text, run.text.encode(), "text/html"), name="report")
    return run.text


async def interviewer(run: Run):
    name = await run.ask("What is your name?")
    town = await run.ask("Where do you live?")
    return f"{name.text} of {town.text}"


async def spender(run: Run):
    for _ in range(int(run.text)):
        await run.call("priced", "again")
    return "spent"


async def late_asker(run: Run):
    """Its message is a path. It asks its question once that exists."""
    while not Path(run.text).exists():
        await asyncio.sleep(0.02)
    return (await run.ask("Shall I pay $5*3 to *everyone*?")).text


async def two_payments(run: Run):
    for number in (1, 2):
        await run.call("pay", f"{run.text}, payment {number}")
    return "paid"
