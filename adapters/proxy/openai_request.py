"""What OpenAI's two APIs have in common."""

from __future__ import annotations

from isthmus.adapters.proxy.errors import malformed
from isthmus.adapters.proxy.request import ApiRequest
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.models.openai_dialect import is_openai

OTHER_SERVERS = ("best_of", "n_predict", "num_predict", "n_cmpl", "use_beam_search", "models", "plugins", "fallbacks")
"""Fields with which compatible servers lift the output limit, or turn to another model."""


class OpenAIRequest(ApiRequest):
    """The base of Chat Completions and Responses."""

    vendor = "openai"

    def _inspect_tier(self) -> None:
        tier = self.value.get("service_tier")
        if not isinstance(tier, str | None) or len(tier or "") > 50:
            raise malformed("service_tier", "the name of a tier")
        self.service_tier = None if tier in ("auto", "default") else tier

    def _fix_terms(self, fields: dict[str, Json], endpoint: Endpoint) -> None:
        # Left open, the project's own setting would decide the price.
        if self.service_tier is None and is_openai(endpoint, self.model):
            fields["service_tier"] = "default"


def own_instructions(messages: list[Json]) -> int:
    """How many messages at the start are the agent's system text."""
    roles = (message.get("role") for message in messages)
    return next((at for at, role in enumerate(roles) if role not in ("system", "developer")), len(messages))
