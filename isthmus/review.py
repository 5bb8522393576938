"""The agent behind the starter `code-review` card, whose entry is `isthmus.review:agent`."""

from gateway.agents.review.agent import agent

__all__ = ["agent"]
