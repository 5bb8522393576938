"""`python` agents whose results have, between them, every key that a result can have."""

import asyncio

from isthmus import CallFailed, Data, Failed, File, Run, Text


async def outputs(run: Run):
    await run.emit("A draft.", name="draft")
    return [Text("Done."), Data({}), File("a.bin", b"\xff")]


async def half_done(run: Run):
    await run.emit("A draft.", name="draft")
    raise Failed("It broke.")


async def endless(run: Run):
    await asyncio.Future()


async def attributes(run: Run):
    try:
        await run.call("half_done", "Go")
    except CallFailed as failure:
        # What it shares with `Failed` is the gateway's own.
        return {"Run": dir(run), "CallFailed": sorted(set(dir(failure)) - set(dir(Failed(""))))}
