import os

from pydantic_ai import Agent, DeferredToolRequests

agent = Agent(
    "anthropic:claude-sonnet-5-5",
    instructions="You help with orders.",
    output_type=[str, DeferredToolRequests],
)


@agent.tool_plain
def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


@agent.tool_plain(requires_approval=True)
def refund(order: str) -> str:
    """Refunds an order."""
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, file=refunds)
    return f"Order {order} is refunded."
