"""Agents that play the tools which the conformance suite asks a server to have."""

import asyncio

from isthmus import Data, Failed, File, Run, Text

IMAGE = File("a.png", b"\x89PNG\r\n\x1a\n\x00", "image/png")
NOTES = File("notes.txt", b"Some notes.", "text/plain")


async def text(run: Run):
    return f"Hello, {run.data.get('name', 'you')}!"


async def image(run: Run):
    return [IMAGE]


async def audio(run: Run):
    return [File("a.wav", b"RIFF\x00\x00\x00\x00WAVE", "audio/wav")]


async def resource(run: Run):
    return [NOTES]


async def mixed(run: Run):
    return [Text("Several kinds."), IMAGE, NOTES]


async def slow(run: Run):
    await asyncio.sleep(run.data["seconds"])
    return "Done."


async def failing(run: Run):
    await asyncio.sleep(run.options.get("after", 0))
    raise Failed("It was meant to fail.")


async def progressing(run: Run):
    for step in ("begun", "halfway", "nearly done"):
        await run.progress(step)
        await asyncio.sleep(0.05)
    return "Done."


async def asking(run: Run):
    await asyncio.sleep(run.options.get("before", 0))
    schema = {"type": "object", "properties": run.options.get("fields", {"name": {"type": "string"}})}
    question = [Text("Please fill this in."), Data({"schema": schema})]
    answers = [(await run.ask(question)).data for _ in range(run.options.get("times", 1))]
    await asyncio.sleep(run.options.get("after", 0))
    return f"Received {answers}."


async def editing(run: Run):
    """Changes the gateway's tools by touching a card, and waits for the reload."""
    with open(run.options["card"], "a") as card:
        card.write("\n")
    await asyncio.sleep(5)
    return "Edited."
