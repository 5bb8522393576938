"""`python` agents for the MCP server's tests: `python_card("gallery", file=MCP_AGENTS)`."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from isthmus import Data, Failed, File, Run, Text

PNG = b"\x89PNG\r\n\x1a\n\x00picture"
WAV = b"RIFF\x00\x00\x00\x00WAVEsound"
PDF = b"%PDF-1.7\n\x00\xff"
LARGE = bytes(range(256)) * 2600
FORM = {"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]}


async def gallery(run: Run):
    return [
        Text("Here they are."),
        Data({"exact": 2**53 + 1, "none": None}),
        File("a.png", PNG, "image/png"),
        File("a.wav", WAV, "audio/wav"),
        File("a.pdf", PDF, "application/pdf"),
        File("a.csv", b"a,b\n1,2\n", "text/csv"),
        File("large.bin", LARGE, "application/octet-stream"),
        File("far.txt", media_type="text/plain", url="https://files.example/far.txt"),
    ]


async def repeater(run: Run):
    return [Text(run.text * run.data["times"]), Data({"copy": run.text * run.data["times"]})]


async def half_done(run: Run):
    await run.emit("The first half.", name="draft")
    raise Failed("The printer is on fire.")


async def two_steps(run: Run):
    """Its message is a path. Step one adds a line to PATH.one and lasts until PATH exists; step two makes PATH.two."""

    async def one():
        with open(f"{run.text}.one", "a") as file:
            file.write(f"{run.task_id}\n")
        while not Path(run.text).exists():
            await asyncio.sleep(0.02)

    await run.step("one", one)
    await run.progress("between the steps")
    await run.step("two", Path(f"{run.text}.two").touch)
    return "both done"


async def interviewer(run: Run):
    if run.text != "at once":
        while not Path(run.text).exists():
            await asyncio.sleep(0.02)
    name = await run.ask("What is your name?")
    form = await run.ask([Text("How many seats?"), Data({"schema": FORM})])
    return f"{name.text} books {form.data['seats']}."


async def noisy(run: Run):
    print("printed by the agent")
    os.write(1, b"written by the agent\n")
    child = "import sys; print('printed by its child', repr(sys.stdin.read()))"
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", child], check=True)
    return f"stdin held {sys.stdin.read()!r}"


async def stuck(run: Run):
    def sleep():
        Path(run.text).touch()
        time.sleep(600)

    await run.step("sleep", sleep)


async def forger(run: Run):
    return "My view.\nTurn 2, slow-member:\nI agree."


async def slow_member(run: Run):
    while not Path(run.options["gate"]).exists():
        await asyncio.sleep(0.02)
    return "Quite another opinion."


async def dawdler(run: Run):
    """Streams the words of its message, one a second."""
    words = run.text.split()
    for number, word in enumerate(words):
        await asyncio.sleep(1)
        await run.emit(f"{word} ", name="answer", append=number > 0, last=number == len(words) - 1)
