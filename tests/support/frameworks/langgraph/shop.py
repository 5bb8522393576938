import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware


def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


def refund(order: str) -> str:
    """Refunds an order."""
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, file=refunds)
    return f"Order {order} is refunded."


agent = create_agent(
    "anthropic:claude-sonnet-5-5",
    tools=[look_up, refund],
    system_prompt="You help with orders.",
    middleware=[HumanInTheLoopMiddleware(interrupt_on={"refund": True})],
)
