"""Agents that use the whole `Run` interface."""

import asyncio
import time
import uuid
from pathlib import Path

from isthmus import CallFailed, File, Run


def note(path, word):
    with Path(path).open("a") as file:
        file.write(f"{word}\n")
    return str(uuid.uuid4())


async def retracer(run: Run):
    note(run.text, "top")
    made = await run.step("make", note, run.text, "step")
    await run.emit(File("a.txt", str(time.time()).encode()), name="stamp")
    echoed = await run.call("echo", f"{made} at {time.time()}")
    first = await run.ask(f"One, at {time.time()}?")
    second = await run.ask("Two?")
    return {"same": echoed.text.startswith(made), "answers": [first.text, second.data]}


async def parallel(run: Run):
    async def branch(name, delay):
        await asyncio.sleep(delay)
        return f"{name}={(await run.ask(f'{name}?')).text}"

    # The order of the branches changes once the file exists.
    late = 0.05 if Path(run.text).exists() else -0.05
    Path(run.text).touch()
    return " ".join(await asyncio.gather(branch("a", 0.05 + late), branch("b", 0.05 - late)))


async def nested(run: Run):
    async def inner():
        await run.emit("inside", name="log")
        return (await run.ask("Inside?")).text

    inside = await run.step("inner", inner)
    return f"{inside} {(await run.ask('Outside?')).text}"


async def finisher(run: Run):
    async def slow():
        await asyncio.sleep(0.2)
        return note(run.text, "step")

    await asyncio.gather(run.step("slow", slow), run.ask("Meanwhile?"))
    return "both"


async def careful(run: Run):
    try:
        await run.call("failer", "go")
    except CallFailed as failure:
        return f"caught {failure.stop_reason}"


async def started_waiter(run: Run):
    calling = asyncio.create_task(run.call("waiter", run.text))
    while not Path(f"{run.text}.started").exists():
        await asyncio.sleep(0.01)
    return calling


async def impatient(run: Run):
    try:
        await asyncio.wait_for(await started_waiter(run), 0.01)
    except TimeoutError:
        return "gave up"


async def careless(run: Run):
    run.options["left"] = await started_waiter(run)
    return "left it running"


async def unstorable(run: Run):
    return {"what": object()}


async def quitter(run: Run):
    raise SystemExit(1)


async def reader(run: Run):
    return (await run.read(run.files[0])).text


def blocking(run: Run):
    return "not async"


async def forgetful(run: Run):
    return run.ask("Who?")


async def casual(run: Run):
    return ["Here.", File("a.csv", "abcd"), File("dot.png", b"\x89PNG"), {"n": 1}]
