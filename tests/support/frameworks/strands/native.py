"""Runs the shop once, streamed, with nothing of Isthmus."""

from shop import agent
from strands.handlers.callback_handler import null_callback_handler

agent.callback_handler = null_callback_handler


async def native(text):
    agent.messages = []
    return str([event async for event in agent.stream_async(text)][-1]["result"]).strip()
