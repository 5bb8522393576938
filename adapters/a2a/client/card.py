"""The card of a remote A2A agent."""

from typing import Literal

from pydantic import Field

from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.config.values import Flag, Url


class A2ACard(CardWithCredential):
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
