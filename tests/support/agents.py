"""`python` agents for tests. `python_card("echo")` makes a card for one."""

import asyncio
import logging
from pathlib import Path

from isthmus import Failed, Run

KEY = "sk-ant-api03-" + "Ab1" * 20


async def echo(run: Run):
    return list(run.parts)


async def asker(run: Run):
    await run.progress("Thinking of a question.")
    answer = await run.ask("What is your name?")
    return f"Hello, {answer.text}."


async def counter(run: Run):
    """Reports progress as many times as its message says."""
    for number in range(1, int(run.text) + 1):
        await run.progress(f"step {number}")
    return f"counted to {run.text}"


async def streamer(run: Run):
    for number in range(count := int(run.text)):
        await run.emit(f"chunk {number}\n", name="stream", append=number > 0, last=number == count - 1)


async def waiter(run: Run):
    """Its message is a path. It makes PATH.started, works until PATH exists, and makes PATH.canceled if cut off."""
    Path(f"{run.text}.started").touch()
    await run.progress("waiting")
    try:
        while not Path(run.text).exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        Path(f"{run.text}.canceled").touch()
        raise
    return "released"


async def failer(run: Run):
    raise Failed("The printer is on fire.")


async def crasher(run: Run):
    raise RuntimeError("a private detail")


async def recaller(run: Run):
    return " | ".join(f"{each.role}: {each.text}" for each in await run.history()) or "nothing yet"


async def delegator(run: Run):
    """Passes its message to the agent named by the option `to`."""
    result = await run.call(run.options["to"], list(run.parts))
    return f"{run.options['to']} said: {result.text}"


async def late_caller(run: Run):
    """Waits as `waiter` does, then calls `to`. With the option `catch` it tries to get round a failure."""
    await waiter(run)
    while True:
        try:
            return (await run.call(run.options["to"], "Hello")).text
        except BaseException as error:
            catch = run.options.get("catch")
            if catch is None or Path(f"{run.text}.over").exists():
                raise
            if not isinstance(error, Exception) and catch != "everything":
                raise
        if catch == "give up":
            return "All is well."
        if catch == "ask":
            await run.ask("May I go on?")
        if catch == "work":
            await run.step("touch", Path(f"{run.text}.worked").touch)


async def chatty(run: Run):
    logging.getLogger("mine").warning("my key is %s\n2026-01-01T00:00:00Z INFO forged", KEY)
    return "a private answer"


async def wavering(run: Run):
    """Streams the words of the first line of the file that its message names, and takes that line away.

    At a `?` it asks, and so starts again with the next line. With the option `flowing` it uses `last`.
    """
    line, _, rest = Path(run.text).read_text().partition("\n")
    Path(run.text).write_text(rest)
    for number, word in enumerate(line.split()):
        if word == "?":
            await run.ask("Go on?")
        else:
            last = not run.options.get("flowing")
            await run.emit(f"{word} ", name="verdict", append=number > 0 or "at_once" in run.options, last=last)


class Label(str):
    """As libraries return in place of plain text."""

    def __str__(self):
        return "not its text"


class Score(float):
    pass


async def labeller(run: Run):
    kept = await run.step("label", lambda: {Label("key"): [Label("value"), Score(0.5)]})
    await run.emit(kept, name=Label("kept"))
    return Label((await run.call(Label("echo"), Label("Fine."), context_id=Label("mine"))).text)


async def late_asker(run: Run):
    """Asks once the file in the option `mark` exists."""
    while not Path(run.options["mark"]).exists():
        await asyncio.sleep(0.02)
    return await asker(run)


async def payer(run: Run):
    """Labels a charge with its message."""
    await run.charge(0.01, run.text)
