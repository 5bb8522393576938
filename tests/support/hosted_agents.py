"""Functions for a worker, whose environment has nothing but the standard library."""

import asyncio
import os
import sys
import time
from pathlib import Path

from isthmus import CallFailed, Data, Failed, File, Run, Text


async def everything(run: Run):
    """Uses each part of `Run`, and says what it saw."""

    async def nested():
        return (await run.ask("Inside a step?")).text

    async def branch(word):
        return (await run.call("echo", word)).text

    tally = Path(run.options["tally"])
    count = await run.step("count", lambda: tally.write_text(tally.read_text() + "x"))
    await run.progress("Working")
    await run.charge(0.01, "a search")
    for number, word in enumerate(["One ", "two"]):
        await run.emit(word, name="stream", append=number > 0, last=number > 0)
    first, inner = await run.ask(["Name?", Data({"hint": 2**60})]), await run.step("nested", nested)
    both = await asyncio.gather(branch("left"), branch("right"))
    try:
        await run.step("bad", int, "x")
    except ValueError:
        both.append("caught")
    try:
        await run.call("failer", data={"a": 1})
    except CallFailed as failure:
        failed = [failure.stop_reason, str(failure), failure.result.text]
    seen = {
        "message": [run.text, run.data, [(await run.read(file)).text for file in run.files], len(run.parts)],
        "who": [run.caller, bool(run.task_id and run.context_id and run.message_id), bool(run.models.api_key)],
        "history": [[said.role, said.text[:9]] for said in await run.history()],
        "steps": [count, str(first), inner, both, failed],
    }
    return [Text("All done"), seen, File("out.csv", "a,b")]


async def moody(run: Run):
    """Does what its message says, and otherwise answers with its process's id."""
    verb, _, path = run.text.partition(" ")
    if verb == "fail":
        raise Failed("Not today.")
    if verb == "raise":
        raise RuntimeError("a private detail")
    if verb == "overspend":
        await run.charge(100, "a yacht")
    if verb == "unwritable":
        return object()
    if verb == "ask":
        await run.ask("Sure?")
    if verb == "exit" and not Path(path).exists():
        Path(path).touch()
        os._exit(3)
    if verb == "exit-always":
        os._exit(3)
    if verb == "block":
        Path(path).write_text(str(os.getpid()))
        time.sleep(600)
    if verb == "wait":
        try:
            Path(path).write_text(str(os.getpid()))
            await asyncio.sleep(600)
        finally:
            Path(f"{path}.unwound").touch()
    print('{"type": "done", "parts": []}', file=sys.stdout, flush=True)
    return str(os.getpid())


async def impatient(run: Run):
    """Gives up on a call, and on a step before it has begun, and then asks."""
    step = asyncio.create_task(run.step("never", time.sleep, 0))
    await asyncio.sleep(0)
    step.cancel()
    calling = asyncio.create_task(run.call("waiter", run.text))
    while not Path(f"{run.text}.started").exists():
        await asyncio.sleep(0.02)
    calling.cancel()
    while not Path(f"{run.text}.canceled").exists():
        await asyncio.sleep(0.02)
    await run.ask("What now?")
