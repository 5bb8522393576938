"""`clerk` notes and refunds, `receipt` has structured output, `files` makes a file, and `team` has several agents."""

import base64
import os
import sys
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from shop import refund

MODEL = "anthropic:claude-sonnet-5-5"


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


class Parcel(TypedDict):
    order: str
    size: str
    wrapped: bool


class Tally(TypedDict):
    seen: Annotated[list, DeltaChannel(lambda seen, writes: [*seen, *(item for write in writes for item in write)])]


def label(state):
    image = {"type": "image", "base64": base64.b64encode(b"\x89PNG\xff").decode(), "mime_type": "image/png"}
    return {"messages": [AIMessage([{"type": "text", "text": "Here it is."}, image])]}


def ask_size(state):
    return {"size": interrupt({"question": "Which size?", "order": state["order"]})}


def ask_wrapping(state):
    return {"wrapped": interrupt("Wrap it?", response_schema=bool)}


def call_clerk(state):
    return clerk_per_call.invoke(state)


@entrypoint()
def functional(text):
    task(note)(text).result()
    return f"{text}, {interrupt('And then?')}"


def make_clerk(checkpointer=None, **options):
    approvals = HumanInTheLoopMiddleware(interrupt_on={"refund": True}, **options)
    return create_agent(
        MODEL, [note, refund], system_prompt="You help with orders.", middleware=[approvals], checkpointer=checkpointer
    )


clerk = make_clerk(InMemorySaver())
clerk_per_call = make_clerk(interrupt_mode="per_call")
receipt = create_agent(MODEL, response_format=ProviderStrategy(Receipt))
files = StateGraph(MessagesState).add_node(label).add_edge(START, "label")
team = StateGraph(MessagesState).add_node("refunds", make_clerk()).add_edge(START, "refunds").compile()
sync_team = StateGraph(MessagesState).add_node(call_clerk).add_edge(START, "call_clerk").compile()
asking = StateGraph(Parcel).add_sequence([ask_size, ask_wrapping]).add_edge(START, "ask_size")
breaking = create_agent(MODEL, [refund], interrupt_before=["tools"])
tally = StateGraph(Tally).add_node("count", lambda state: {"seen": [len(state["seen"])]}).add_edge(START, "count")


def refund_and_ask_again(state):
    """Each refusal must stay false when the node starts again for the next question."""
    approved = [order for order in ("A1", "B2", "C3") if interrupt(f"Refund {order}?")]
    return {"messages": [AIMessage(f"Refunded {', '.join(approved)}.")]}


trusting = StateGraph(MessagesState).add_node(refund_and_ask_again).add_edge(START, "refund_and_ask_again")


def pay(order: str) -> str:
    """Takes effect, and then its process dies."""
    refund(order)
    os._exit(9)


fatal = create_agent(MODEL, [pay], middleware=[HumanInTheLoopMiddleware(interrupt_on={"pay": True})])
