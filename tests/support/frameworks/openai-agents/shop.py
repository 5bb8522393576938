import os

from agents import Agent, function_tool


@function_tool
def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


@function_tool(needs_approval=True)
def refund(order: str) -> str:
    """Refunds an order."""
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, file=refunds)
    return f"Order {order} is refunded."


agent = Agent(name="shop", model="gpt-5-mini", instructions="You help with orders.", tools=[look_up, refund])
