"""The card of a remote A2A agent."""

from typing import Annotated, Literal

from pydantic import Field

from isthmus.gateway.agents.card import CardWithOwnModels
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.config.values import AnyCase, Flag, Url


class A2ACard(CardWithOwnModels, CardWithCredential):
    """A remote A2A agent of any version."""

    labels_senders = True

    kind: Literal["a2a"] = "a2a"
    url: Url = Field(description="The agent's base URL.")
    card_url: Url | None = Field(
        default=None, description="Where its Agent Card is, if not at a well-known name under `url`."
    )
    endpoint: Url | None = Field(
        default=None, description="Where to send requests, in place of the URL in its Agent Card."
    )
    safe_to_repeat: Flag = Field(default=False, description="Allows a call to be sent again when its fate is unknown.")
    metered: Annotated[Literal["serial", "tagged"], AnyCase] | None = Field(
        default=None,
        description="Its agent calls models through the gateway. `serial`: it is sent one task at a time. "
        "`tagged`: it returns each task's `baggage` header on that task's calls.",
    )

    @property
    def metering(self) -> Literal["serial", "tagged"] | None:
        return self.metered

    @property
    def unmetered(self) -> str | None:
        if self.metered or self.price_per_call_usd is not None:
            return None
        return 'Set "metered" and point it at the model endpoint, or give it a "price_per_call_usd".'
