"""The `python` agents of a stored home. Each notes what it does in the file TEST_EFFECTS, under its task's name."""

import asyncio
import os
import re

from isthmus import Data, File, Run, Text


async def _do(run: Run, what: str):
    name = re.search(r"\w+-\w+", run.text)[0]
    with open(os.environ["TEST_EFFECTS"], "a") as effects:
        effects.write(f"{name} {what}\n")
    if what == "second" and name.endswith("-cut") and os.environ["TEST_WRITING"]:
        await asyncio.Future()
    return what


async def note(run: Run):
    await _do(run, "note")
    return "noted"


async def held(run: Run):
    await _do(run, "held")
    return "allowed"


async def steps(run: Run):
    done = [await run.step("first", _do, run, "first")]
    await run.progress("One step is done.")
    await run.emit("A draft.", name="draft")
    done += await asyncio.gather(run.step("side", _do, run, "left"), run.step("side", _do, run, "right"))
    done.append((await run.call("note", run.text)).text)
    if run.text.endswith("-question"):
        done.append((await run.ask("What is your name?")).text)
    if run.text.endswith("-approval"):
        done.append((await run.call("held", run.text)).text)
    done.append(await run.step("second", _do, run, "second"))
    return [Text(" ".join(done)), Data({"big": 2**53 + 1, "word": "héllo"}), File("a.bin", bytes([0, 127, 255]))]


async def recall(run: Run):
    return " ".join([*(each.text for each in await run.history()), run.text])
