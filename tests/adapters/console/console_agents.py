"""`python` agents for the console's tests."""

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
