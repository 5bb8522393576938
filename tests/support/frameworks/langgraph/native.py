"""Runs the shop once, streamed, with nothing of Isthmus."""

import uuid

from langgraph.checkpoint.memory import InMemorySaver
from shop import agent

# Its approvals need a checkpointer.
graph = agent.copy({"checkpointer": InMemorySaver()})


async def native(text):
    config = {"configurable": {"thread_id": uuid.uuid4().hex}}
    stream = graph.astream({"messages": [("user", text)]}, config, stream_mode=["messages", "values"])
    return [chunk async for mode, chunk in stream if mode == "values"][-1]["messages"][-1].text
