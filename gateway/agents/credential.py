"""The keys with which a card names the credential for its remote."""

from typing import Self

from pydantic import Field, model_validator

from isthmus.gateway.agents.card import Card
from isthmus.gateway.config.values import Conflict, Name, Section, Url, Variable


class OAuth(Section):
    token_url: Url | None = Field(default=None, description="The token endpoint. Give this or `issuer`.")
    issuer: Url | None = Field(default=None, description="The issuer, whose metadata names the token endpoint.")
    client_id: Name = Field(description="The gateway's client id.")
    client_secret_env: Variable = Field(description="The variable that holds the client secret.")
    scope: Name | None = Field(default=None, description="The scopes to ask for, separated by spaces.")
    resource: Name | None = Field(default=None, description="The resource that the token is for.")

    @model_validator(mode="after")
    def _has_one_endpoint(self) -> Self:
        if self.token_url and self.issuer:
            raise Conflict("issuer", 'cannot be used with "token_url". Keep one of them.')
        if not self.token_url and not self.issuer:
            raise Conflict("token_url", 'is missing. Give it or "issuer".')
        return self


class CardWithCredential(Card):
    """The base of the cards that stand for a server elsewhere."""

    remote = True

    token_env: Variable | None = Field(
        default=None, description="The variable that holds a Bearer token for the remote."
    )
    oauth: OAuth | None = Field(default=None, description="Gets that token with OAuth client credentials instead.")

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.token_env and self.oauth:
            raise Conflict("oauth", 'cannot be used with "token_env". Keep one of them.')
        return self
