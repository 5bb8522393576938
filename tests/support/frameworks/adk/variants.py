"""`clerk` notes and refunds, `receipt` has structured output, `files` makes a file, and `team` has several agents."""

import os
import sys

from google.adk import Workflow
from google.adk.agents import Agent
from google.adk.apps import App, ResumabilityConfig
from google.adk.events import RequestInput
from google.adk.tools import FunctionTool, ToolContext
from google.genai import types
from pydantic import BaseModel
from shop import agent, refund


class Receipt(BaseModel):
    order: str
    total: float


def note(words: str) -> str:
    """Leaves a note, so that a test can count its runs."""
    if words == "exit":
        sys.exit(3)
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(words, file=refunds)
    return "Noted."


async def label(order: str, tool_context: ToolContext) -> str:
    """Makes a label, and lists the earlier ones."""
    earlier = await tool_context.list_artifacts()
    await tool_context.save_artifact(f"{order}.png", types.Part.from_bytes(data=b"\x89PNG\xff", mime_type="image/png"))
    return f"Earlier: {earlier}"


def ask_size():
    yield RequestInput(message="Which size?")


def pack(node_input: str):
    return {"size": node_input}


tools = [note, FunctionTool(refund, require_confirmation=True)]
clerk = App(
    name="clerk",
    root_agent=Agent(name="clerk", model=agent.model, instruction="You help with orders.", tools=tools),
    resumability_config=ResumabilityConfig(is_resumable=True),
)
receipt = Agent(name="receipt", description="Writes receipts.", model=agent.model, output_schema=Receipt)
files = Agent(name="files", model=agent.model, tools=[label])
team = Agent(name="desk", model=agent.model, sub_agents=[Agent(name="refunds", tools=tools)])
asking = Workflow(name="asking", edges=[("START", ask_size, pack)])
