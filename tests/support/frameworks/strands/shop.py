import os

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel
from strands.vended_interventions.hitl import HumanInTheLoop


@tool
def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


@tool
def refund(order: str) -> str:
    """Refunds an order."""
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(order, file=refunds)
    return f"Order {order} is refunded."


model = AnthropicModel(model_id="claude-sonnet-5-5", max_tokens=1024)
approvals = HumanInTheLoop(allowed_tools=["look_up"])
agent = Agent(model, system_prompt="You help with orders.", tools=[look_up, refund], interventions=[approvals])
