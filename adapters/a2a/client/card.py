"""The card of a remote A2A agent."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from isthmus.gateway.agents.card import CardWithOwnModels, Roster
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.config.problems import Finding, quoted
from isthmus.gateway.config.values import AnyCase, Flag, Name, Url
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.key_files import is_url, read_keys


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
    card_keys: Name | None = Field(
        default=None,
        description="The keys that must have signed its Agent Card: a JWKS file, relative to the card, or a URL.",
    )

    @property
    def keys_path(self) -> Path | None:
        """None unless `card_keys` names a file."""
        if self.card_keys is None or is_url(self.card_keys):
            return None
        return self.directory / Path(self.card_keys).expanduser()

    def check(self, roster: Roster) -> Iterator[Finding]:
        yield from super().check(roster)
        try:
            if self.keys_path:
                read_keys(self.keys_path)
            elif self.card_keys:
                TypeAdapter(Url).validate_python(self.card_keys)
        except Invalid as invalid:
            yield ("card_keys",), f"{quoted(self.card_keys)} cannot be read as a JWKS file. {invalid}", "error"
        except ValidationError:
            yield ("card_keys",), "must be a URL with a host, and with no spaces, user name or password.", "error"

    @property
    def metering(self) -> Literal["serial", "tagged"] | None:
        return self.metered

    @property
    def unmetered(self) -> str | None:
        if self.metered or self.pay or self.price_per_call_usd is not None:
            return None
        return 'Set "metered" and point it at the model endpoint, or give it a "price_per_call_usd".'
