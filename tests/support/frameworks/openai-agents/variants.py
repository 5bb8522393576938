"""`clerk` notes and refunds, `receipt` has structured output, and `team` has several agents."""

import os
import sys

from agents import Agent, GuardrailFunctionOutput, function_tool, output_guardrail
from pydantic import BaseModel
from shop import agent, refund


class Receipt(BaseModel):
    order: str
    total: float


@function_tool
def note(words: str) -> str:
    """Leaves a note, so that a test can count its runs."""
    if words == "exit":
        sys.exit(3)
    with open(os.environ["REFUNDS"], "a") as refunds:
        print(words, file=refunds)
    return "Noted."


@output_guardrail
def no_secrets(context, agent, output):
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered="secret" in output)


clerk = agent.clone(name="refunds", tools=[note, refund])
receipt = Agent(name="receipt", handoff_description="Writes receipts.", model=agent.model, output_type=Receipt)
team = Agent(name="desk", model=agent.model, handoffs=[clerk])
delegating = Agent(name="desk", model=agent.model, tools=[clerk.as_tool("refunds", "Refunds orders.")])
guarded = agent.clone(output_guardrails=[no_secrets])
