"""The agent behind the starter `code-review` card, whose entry is `isthmus.review:agent`."""

from isthmus.gateway.kinds.review.agent import agent

__all__ = ["agent"]
