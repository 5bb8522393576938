"""The keys with which a card says how its remote is reached, and as whom."""

import re
import ssl
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.payment import Pay
from isthmus.gateway.config.problems import Finding, quoted
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import (
    AnyCase,
    Conflict,
    Flag,
    HeaderName,
    Name,
    Names,
    Section,
    Url,
    Variable,
    variables_in,
)
from isthmus.gateway.hashing import short_hash

Grant = Literal["client_credentials", "user", "exchange"]

CALLER_HEADER = "X-Isthmus-Caller"
_OWN_HEADERS = re.compile(
    f"connection|content-(length|type|encoding)|transfer-encoding|accept(-encoding)?|mcp-.*|a2a-version|{CALLER_HEADER}",
    re.IGNORECASE,
)
_SECRET_HEADERS = re.compile("authorization|cookie|(key|token|secret|password)$", re.IGNORECASE)


def _not_our_own(name: str) -> str:
    if _OWN_HEADERS.fullmatch(name):
        raise ValueError("is a header that the gateway sets by itself.")
    return name


def _one_line(value: str) -> str:
    if not value.strip().isprintable():
        raise ValueError("has a line break or an invisible character, which a header cannot carry.")
    return value.strip()


_Header = Annotated[HeaderName, AfterValidator(_not_our_own)]


class OAuth(Section):
    grant: Annotated[Grant, AnyCase] | None = Field(
        default=None,
        description="`client_credentials`, the default: the card's own token. `user`: each caller's own, after they "
        "have connected their account. `exchange`: one that the issuer gives in exchange for the caller's.",
    )
    token_url: Url | None = Field(default=None, description="The token endpoint. Give this or `issuer`.")
    issuer: Url | None = Field(
        default=None,
        description="The issuer, whose metadata names its endpoints. Default for `user`: the remote's own.",
    )
    authorization_url: Url | None = Field(
        default=None, description="For `user` with `token_url`: the page where people sign in."
    )
    client_id: Name | None = Field(
        default=None, description="The gateway's client id. Default for `user`: the gateway registers itself."
    )
    client_secret_env: Variable | None = Field(
        default=None, description="The variable that holds the client secret. Only `user` can do without one."
    )
    scope: Name | None = Field(
        default=None,
        description="The scopes to ask for, separated by spaces. Default for `user`: those that the remote names.",
    )
    resource: Name | None = Field(
        default=None,
        description="The resource that the token is for. Default for `user`: the remote's own name for it.",
    )
    audience: Name | None = Field(default=None, description="The same, for an issuer that wants `audience` instead.")
    callers_from: Names | None = Field(
        default=None, description="For `exchange`: the identity providers whose tokens it may send to its issuer."
    )

    @model_validator(mode="after")
    def _keys_fit_the_grant(self) -> Self:
        if self.token_url and self.issuer:
            raise Conflict("issuer", 'cannot be used with "token_url". Keep one of them.')
        if self.grant == "user":
            if bool(self.token_url) != bool(self.authorization_url):
                lacking = "authorization_url" if self.token_url else "token_url"
                raise Conflict(lacking, 'is missing. Give both URLs, or "issuer", or let the remote name its issuer.')
            if (self.token_url or self.client_secret_env) and not self.client_id:
                raise Conflict("client_id", "is missing.")
            return self
        if self.authorization_url:
            raise Conflict("authorization_url", 'is only for "grant: user".')
        if not self.token_url and not self.issuer:
            raise Conflict("token_url", 'is missing. Give it or "issuer".')
        for key in ("client_id", "client_secret_env"):
            if not getattr(self, key):
                raise Conflict(key, "is missing.")
        return self


class CardWithCredential(Card):
    """The base of the cards that stand for a server elsewhere."""

    remote = True

    if TYPE_CHECKING:
        # As a field here it would move in `stored`, and change every digest.
        url: str | None

    token_env: Variable | None = Field(
        default=None, description="The variable that holds a Bearer token for the remote."
    )
    oauth: OAuth | None = Field(default=None, description="Gets that token with OAuth instead.")
    headers: dict[_Header, Annotated[str, AfterValidator(_one_line)]] | None = Field(
        default=None, description="Headers for every request. Not for secrets."
    )
    headers_env: dict[_Header, Variable] | None = Field(
        default=None, description="Headers for every request, each with the variable that holds its value."
    )
    ca_file: Name | None = Field(
        default=None, description="A PEM file with a private certificate authority to trust, relative to the card."
    )
    identify_caller: Flag | None = Field(
        default=None, description=f"`true` sends a short-lived JWT that names the caller, in `{CALLER_HEADER}`."
    )
    pay: Pay | None = Field(default=None, description="Pays the remote by x402 if it asks. Needs the extra `chain`.")

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.token_env and self.oauth:
            raise Conflict("oauth", 'cannot be used with "token_env". Keep one of them.')
        taken = {"authorization"} if self.token_env or self.oauth else set()
        for key in ("headers", "headers_env"):
            for name in getattr(self, key) or ():
                if name.lower() in taken:
                    raise Conflict(key, f"has {quoted(name)}, which the card already sets in another way.")
                taken.add(name.lower())
        return self

    @property
    def grant(self) -> Grant | None:
        return (self.oauth.grant or "client_credentials") if self.oauth else None

    @property
    def has_accounts(self) -> bool:
        return self.grant in ("user", "exchange")

    @property
    def per_caller(self) -> bool:
        """Whether the remote can tell callers apart, so that nothing learned for one may serve another."""
        return self.has_accounts or bool(self.identify_caller)

    @cached_property
    def audience(self) -> str:
        """Changes with the keys that say which tokens it gets and where they go, and with no others."""
        keys = self.model_dump_json(
            include={"url", "endpoint", "card_url", "oauth"},
            exclude={"oauth": {"client_secret_env"}},
            exclude_none=True,
        )
        return short_hash(keys, 32)

    @property
    def ca_path(self) -> Path | None:
        return self.directory / Path(self.ca_file).expanduser() if self.ca_file else None

    def check(self, roster: Roster) -> Iterator[Finding]:
        for name in filter(_SECRET_HEADERS.search, self.headers or ()):
            message = f'{quoted(name)} looks like a secret. Put it in a variable, and name that under "headers_env".'
            yield ("headers", name), message, "warning"
        if self.ca_path:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(self.ca_path)
            except ssl.SSLError:
                yield ("ca_file",), f"{quoted(self.ca_file)} holds no certificate in PEM form.", "error"
            except OSError as error:
                yield ("ca_file",), f"{quoted(self.ca_file)} cannot be read: {error.strerror}.", "error"

    def check_settings(self, settings: Settings) -> Iterator[Finding]:
        """`chain` may share the wallet, since that too only signs with it."""
        if self.pay and self.pay.wallet_key_env in variables_in(settings.model_copy(update={"chain": None})):
            text = f"the settings give {self.pay.wallet_key_env} to a server, which could empty the wallet."
            yield ("pay", "wallet_key_env"), f"{text} Use a variable that nothing else names.", "error"
