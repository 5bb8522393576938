import os

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool


def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


def refund(order: str) -> str:
    """Refunds an order."""
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, file=refunds)
    return f"Order {order} is refunded."


agent = Agent(
    name="shop",
    model=LiteLlm(model="openai/gpt-4.1"),
    instruction="You help with orders.",
    tools=[look_up, FunctionTool(refund, require_confirmation=True)],
)
