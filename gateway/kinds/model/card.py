"""The cards of a model."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from isthmus.gateway.agents.card import TEXT_AND_DATA, CardWithTools
from isthmus.gateway.config.problems import Finding, quoted, suggestion
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import AnyCase, Count, Flag, Name, Url, Variable
from isthmus.gateway.models.effort import effort_problem
from isthmus.gateway.models.price_list import is_priced, price_of, unpriced
from isthmus.gateway.models.prices import Price
from isthmus.gateway.models.providers import MESSAGES_APIS, Access, all_providers, provider_for

_READABLE = (*TEXT_AND_DATA, "text/*", "application/pdf", "image/png", "image/jpeg", "image/gif", "image/webp")
_USUAL_KEY = "ANTHROPIC_API_KEY"


class ClaudeCard(CardWithTools):
    """A Claude model with a prompt and tools."""

    output = "model"
    takes_history = True
    is_model = True
    media_types = (_READABLE, TEXT_AND_DATA)

    kind: Literal["claude"] = "claude"
    model: Name = Field(description="The model's id. It needs a price, shipped or under `prices` in the settings.")
    system: str = Field(default="", description="The system prompt. The guard prompt is always added to it.")
    max_tokens: Count = Field(default=4096, description="The most tokens in one answer, thinking included.")
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"], AnyCase] | None = Field(
        default=None, description="How hard the model thinks. Default: the model's own."
    )
    ask: Flag = Field(default=True, description="Lets the model ask its caller a question.")
    memory: Flag = Field(default=False, description="Gives it notes that last across runs, kept apart for each caller.")
    base_url: Url | None = Field(default=None, description="Where the API is, in place of the provider's address.")
    api_key_env: Variable = Field(default=_USUAL_KEY, description="The variable that holds the API key.")
    provider: Name | None = Field(
        default=None,
        description="One of `providers` in the settings. Default: the first that lists the model, else `anthropic`.",
    )

    @property
    def model_id(self) -> str:
        return self.model

    @property
    def prompt(self) -> str:
        return self.system

    def access(self, settings: Settings) -> Access | None:
        """None if it names a provider that the settings do not have."""
        provider = all_providers(settings).get(self.provider or self._usual_provider(settings))
        return Access(provider, self.base_url, self._own_key) if provider else None

    def price(self, settings: Settings) -> Price | None:
        access = self.access(settings)
        return price_of(self.model, settings.prices, access.provider.api) if access else None

    @property
    def _own_key(self) -> str | None:
        return None if self.api_key_env == _USUAL_KEY else self.api_key_env

    def _usual_provider(self, settings: Settings) -> str:
        return "anthropic" if self.base_url else provider_for(settings, self.model, MESSAGES_APIS, "anthropic")

    def check_settings(self, settings: Settings) -> Iterator[Finding]:
        if (access := self.access(settings)) is None:
            name, known = self.provider or "", all_providers(settings)
            advice = suggestion(name, known) or " Add it to `providers` in isthmus.yaml."
            yield ("provider",), f"there is no provider named {quoted(name)}.{advice}", "error"
        elif not is_priced(self.model, settings.prices, access.provider.api):
            yield ("model",), unpriced(self.model), "error"
        if self.effort and (problem := effort_problem(self.model, self.effort)):
            yield ("effort",), problem, "warning"


class ModelCard(ClaudeCard):
    """A model of any provider, with a prompt and tools."""

    kind: Literal["model"] = "model"  # type: ignore[assignment]
    api_key_env: Variable | None = Field(  # type: ignore[assignment]
        default=None, description="The variable that holds the API key, in place of the provider's."
    )
    provider: Name | None = Field(
        default=None,
        description="One of `providers` in the settings. Default: the first that lists the model, "
        "else `anthropic` for Claude and `openai` for any other.",
    )

    @property
    def _own_key(self) -> str | None:
        return self.api_key_env

    def _usual_provider(self, settings: Settings) -> str:
        vendor = "anthropic" if self.model.startswith("claude") else "openai"
        return vendor if self.base_url else provider_for(settings, self.model, (*MESSAGES_APIS, "openai"), vendor)
