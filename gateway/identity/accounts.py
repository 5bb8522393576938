"""A caller's account at a remote, as it is stored. Times are Unix milliseconds."""

from msgspec import Struct


class Registration(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Who the gateway is to an OAuth server, and where it asks that server for tokens."""

    client_id: str
    token_url: str
    secret_env: str | None = None
    secret: str | None = None
    """One that the server issued, to a client that registered itself."""
    method: str | None = None
    """How such a client authenticates."""
    revocation_url: str | None = None
    guarded: bool = False
    """A remote named the server, so its addresses are checked like those that a caller gives."""


class UpstreamToken(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a token endpoint gave."""

    access: str
    refresh: str | None = None
    renew_at: int
    expires_at: int


class Account(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One caller's tokens for one card."""

    id: str
    """New each time that the caller connects, since it may then be another account of theirs."""
    audience: str
    """The card's. If that has changed since, the account no longer counts."""
    token: UpstreamToken
    registration: Registration
    scope: str | None = None
    resource: str | None = None
    connected_at: int
    exchanged: bool = False
    """It came from the caller's own token, and not from their connecting."""
