"""The card of a model."""

from typing import Annotated, Literal

from pydantic import Field

from isthmus.gateway.agents.card import TEXT_AND_DATA, CardWithTools
from isthmus.gateway.config.values import AnyCase, Count, Flag, Name, Url, Variable

_READABLE = (*TEXT_AND_DATA, "text/*", "application/pdf", "image/png", "image/jpeg", "image/gif", "image/webp")


class ClaudeCard(CardWithTools):
    """A model with a prompt and tools."""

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
    base_url: Url | None = Field(
        default=None, description="Where the Messages API is. Default: `ANTHROPIC_BASE_URL`, if set."
    )
    api_key_env: Variable = Field(default="ANTHROPIC_API_KEY", description="The variable that holds the API key.")

    @property
    def model_id(self) -> str:
        return self.model

    @property
    def prompt(self) -> str:
        return self.system
