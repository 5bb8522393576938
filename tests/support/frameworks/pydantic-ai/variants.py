"""`clerk` notes and refunds, `receipt` has structured output, `files` makes a file, and `asking` asks."""

import os
import sys

from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, CallDeferred, DeferredToolRequests, NativeOutput, Tool, ToolOutput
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


def label(order: str) -> BinaryContent:
    """Makes a label."""
    return BinaryContent(b"\x89PNG\xff", media_type="image/png", identifier=f"{order}.png")


def ask(question: str) -> str:
    """Asks the customer."""
    raise CallDeferred


clerk = Agent(
    agent.model,
    system_prompt="You help with orders.",
    tools=[note, Tool(refund, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
)
receipt = Agent(agent.model, description="Writes receipts.", output_type=NativeOutput(Receipt))
files = Agent(agent.model, output_type=[str, ToolOutput(label, name="label")])
asking = Agent(agent.model, tools=[ask], output_type=[str, DeferredToolRequests])
