"""Runs the shop once, streamed, with nothing of Isthmus."""

from shop import agent


async def native(text):
    async with agent.run_stream_events(text) as events:
        return [event async for event in events][-1].result.output
