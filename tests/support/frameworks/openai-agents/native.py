"""Runs the shop once, streamed, with nothing of Isthmus."""

from agents import Runner
from shop import agent


async def native(text):
    result = Runner.run_streamed(agent, text)
    async for _ in result.stream_events():
        pass
    return result.final_output
