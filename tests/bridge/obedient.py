"""The `python` agent that carries out orders."""

from isthmus import Failed, Run
from tests.support.orders import carry_out


async def agent(run: Run, replies=()):
    async for action, *details in carry_out(run.text, replies):
        if action == "progress":
            await run.progress(details[0])
        elif action == "chunk":
            return details[0]
        elif action == "input-required":
            return await agent(run, [*replies, (await run.ask(details[0])).text])
        elif action == "failed":
            raise Failed(details[0])
    return list(run.parts)
