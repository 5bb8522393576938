"""`python` agents that take part in conversations in tests."""

import json

from isthmus import Run


async def fixed(run: Run):
    return run.options["says"]


async def witness(run: Run):
    """Says who said what to it, and how much it remembers."""
    heard = "; ".join(f"{part.sender or 'caller'}={getattr(part, 'text', None)}" for part in run.parts)
    return f"heard {heard}; remembers {len(await run.history())}"


async def acts(run: Run):
    """Writes its arguments to the file named by the option `log`."""
    with open(run.options["log"], "a", encoding="utf-8") as log:
        log.write(json.dumps(run.data) + "\n")
    return "Placed."


async def orders(run: Run):
    return (await run.call("broker", data={"shares": int(run.text)})).text


async def rules(run: Run):
    """An approver, which answers as its options say for that number of shares."""
    if not run.data:
        return "Nothing to rule on."
    answer = run.options[str(run.data["arguments"]["shares"])]
    if answer == "crash":
        raise RuntimeError(answer)
    if answer == "order":
        await run.call("broker", data={"shares": 999})
    return (await run.ask("Shall I?")).text if answer == "ask" else answer
