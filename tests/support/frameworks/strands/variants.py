"""`clerk` notes and refunds, `receipt` has structured output, and `team` has several agents."""

import os
import sys

from pydantic import BaseModel
from shop import agent, refund
from strands import Agent, ToolContext, tool
from strands.hooks import BeforeToolCallEvent
from strands.models.anthropic import AnthropicModel
from strands.multiagent import GraphBuilder, Swarm
from strands.session import FileSessionManager


class Receipt(BaseModel):
    order: str
    total: float


@tool
def note(words: str) -> str:
    """Leaves a note, so that a test can count its runs."""
    if words == "exit":
        sys.exit(3)
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(words, file=refunds)
    return "Noted."


@tool(context=True)
def ask(question: str, tool_context: ToolContext) -> str:
    """Asks the customer."""
    return tool_context.interrupt("shop-question", reason=question)


@tool
def consult(question: str) -> str:
    """Asks the expert."""
    return str(expert(question))


def approve_refunds(event: BeforeToolCallEvent):
    if event.tool_use["name"] == "refund" and event.interrupt("shop-approval", reason="It is final.").lower() != "y":
        event.cancel_tool = "Refused."


def make_clerk(**options):
    return Agent(
        agent.model, system_prompt="You help with orders.", tools=[note, refund], hooks=[approve_refunds], **options
    )


def make_graph():
    builder = GraphBuilder()
    builder.add_node(Agent(agent.model), "desk")
    builder.add_node(make_clerk(), "refunds")
    builder.add_edge("desk", "refunds")
    return builder.set_max_node_executions(5).build()


clerk = make_clerk(session_manager=FileSessionManager(session_id="shop", storage_dir="sessions"))
receipt = Agent(agent.model, description="Writes receipts.", structured_output_model=Receipt)
team = Swarm([Agent(agent.model, name="desk"), make_clerk(name="refunds")])
graph = make_graph()
delegating = Agent(agent.model, tools=[make_clerk(name="refunds").as_tool()])
asking = Agent(agent.model, tools=[ask])
# A tool calls it from another event loop, so it needs a client of its own.
expert = Agent(AnthropicModel(**agent.model.get_config()))
consulting = Agent(agent.model, tools=[consult], context_manager="auto")
