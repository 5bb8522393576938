"""`isthmus.yaml`."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from isthmus.gateway.config.chain import ChainSettings
from isthmus.gateway.config.limits import Limits
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.config.providers import Provider
from isthmus.gateway.config.values import (
    AnyCase,
    Conflict,
    Count,
    Duration,
    Filled,
    Flag,
    Name,
    Names,
    Section,
    Several,
    Url,
    Usd,
    Variable,
)


def _origin(text: str) -> str:
    origin = text.removesuffix("/").lower()
    if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/?#@*,\s]+", origin):
        raise ValueError("must be a scheme and a host with no path, such as https://app.example.com.")
    return origin


def _host(text: str) -> str:
    if "://" in text or re.search(r"[@,\s]", text):
        raise ValueError("must be one host, such as agents.example.com, with no scheme.")
    return text.lower()


Hosts = Several[Annotated[Name, AfterValidator(_host)]]


class McpSettings(Section):
    wait_seconds: Duration = Field(
        default=45, description="How long a tool call waits before it returns `state: working`."
    )
    elicit: Flag = Field(default=False, description="Puts an agent's question to the user through elicitation first.")
    elicit_seconds: Duration = Field(default=45, description="How long to wait for that answer.")


class A2ASettings(Section):
    deduplicate: Flag = Field(
        default=True, description="Answers a message that is sent twice with the task that it began."
    )
    default_agent: Name | None = Field(
        default=None, description="Answers at the root URL when a request names no skill."
    )


class WebhookSettings(Section):
    allow_private: Hosts = Field(
        default=(),
        description="Private hosts and address ranges that webhooks, file URLs and OAuth client documents may reach.",
    )


class IssuerSettings(Section):
    issuer: Url = Field(description="The issuer's URL, exactly as its tokens give it in `iss`.")
    audience: Name = Field(description="What its tokens must have in `aud`.")
    name: Name = Field(
        default_factory=lambda keys: (urlsplit(keys.get("issuer", "")).hostname or "").replace(":", "-"),
        description="Its subjects and groups are written `NAME:value`. Default: the issuer's host.",
    )
    jwks_url: Url | None = Field(default=None, description="Where its keys are. Default: found by discovery.")
    subject_claim: Annotated[Names, Filled] = Field(
        default=("sub",), description="The claim that says who a caller is. Of several, the first that a token has."
    )
    name_claim: Name = Field(default="name", description="The claim with a person's name, which is only shown.")
    groups_claim: Name = Field(default="groups", description="The claim that lists a caller's groups.")
    admin_groups: Names = Field(default=(), description="Groups in that claim whose members are admins.")
    client_id: Name | None = Field(
        default=None, description="The gateway's client id there, for sign-in and introspection."
    )
    client_secret_env: Variable | None = Field(
        default=None, description="The variable that holds that client's secret."
    )
    introspection_url: Url | None = Field(default=None, description="Where opaque tokens are checked.")

    @field_validator("name")
    @classmethod
    def _has_no_colon(cls, name: str) -> str:
        if ":" in name:
            raise ValueError('cannot have a ":", which separates it from a subject or a group.')
        return name

    @model_validator(mode="after")
    def _secret_has_a_client(self) -> Self:
        if self.client_secret_env and not self.client_id:
            raise Conflict("client_secret_env", 'needs a "client_id" beside it.')
        return self


class AuthSettings(Section):
    local_groups: Names = Field(
        default=(), description="The groups of `local`, the caller on stdio and the command line."
    )
    issuers: Several[IssuerSettings] = Field(default=(), description="Identity providers whose tokens are accepted.")

    @field_validator("issuers")
    @classmethod
    def _are_distinct(cls, issuers: tuple[IssuerSettings, ...]) -> tuple[IssuerSettings, ...]:
        names = [issuer.name for issuer in issuers]
        if shared := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'has two issuers named "{shared}". Give each its own "name".')
        return issuers


class Price(Section):
    input: Usd = Field(description="Input tokens.")
    output: Usd = Field(description="Output tokens.")
    cache_read: Usd | None = Field(default=None, description="Tokens read from the cache.")
    cache_write: Usd | None = Field(default=None, description="Tokens written to the five-minute cache.")
    cache_write_1h: Usd | None = Field(default=None, description="Tokens written to the one-hour cache.")
    context_window: Count | None = Field(
        default=None, description="The most input tokens that it takes, which bounds a prompt that cannot be measured."
    )


class LogSettings(Section):
    format: Annotated[Literal["text", "json"], AnyCase] = Field(
        default="text", description="How log lines are written."
    )
    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        default="info", description="The least severe lines that are written."
    )
    message_text: Flag = Field(default=False, description="Includes what callers and agents say.")


class Settings(Section):
    """The settings of one home. Every key is optional."""

    public_url: Url | None = Field(default=None, description="The URL at which clients reach the gateway.")
    database: Name | None = Field(
        default=None,
        description="A `postgresql://` URL with no password. `ISTHMUS_DATABASE` takes its place. "
        "Default: SQLite in `.isthmus/`. A change needs a restart.",
    )
    lease_seconds: Duration = Field(
        default=10, description="How long a silent process keeps a task before another takes it."
    )
    shutdown_seconds: Duration = Field(
        default=25, description="How long calls in flight get to finish when the server is told to stop."
    )
    max_attempts: Count = Field(default=5, description="How many take-overs in a row without progress fail a task.")
    retention_days: Duration = Field(default=90, description="How long finished tasks are kept.")
    wait_days: Duration = Field(default=7, description="How long a task waits for an answer or an approval.")
    cors_origins: Several[Annotated[Name, AfterValidator(_origin)]] = Field(
        default=(), description="Origins whose web pages may call the gateway."
    )
    allowed_hosts: Hosts = Field(
        default=(), description="Names accepted in `Host`, besides loopback and that of `public_url`."
    )
    mcp: McpSettings = Field(default_factory=McpSettings, description="Serving MCP.")
    a2a: A2ASettings = Field(default_factory=A2ASettings, description="Serving A2A.")
    webhooks: WebhookSettings = Field(default_factory=WebhookSettings, description="Push notifications.")
    notify: Several[NotifyTarget] = Field(
        default=(), description="Where operators are told of approvals, budgets, failures and broken files."
    )
    auth: AuthSettings = Field(default_factory=AuthSettings, description="Who callers are.")
    providers: dict[Name, Provider] = Field(
        default={},
        description="Where models are served, by a name of your own. `anthropic` and `openai` exist already.",
    )
    prices: dict[Name, Price] = Field(
        default={}, description="USD per million tokens, by model. Adds to or overrides the shipped table."
    )
    chain: ChainSettings | None = Field(
        default=None, description="Where receipts are lodged and cards are published. Needs the extra `chain`."
    )
    log: LogSettings = Field(default_factory=LogSettings, description="The process's own log.")
    limits: Limits = Field(default_factory=Limits, description="Hard limits. Past one, a request is refused.")

    @field_validator("notify")
    @classmethod
    def _are_distinct(cls, targets: tuple[NotifyTarget, ...]) -> tuple[NotifyTarget, ...]:
        names = [target.url_env for target in targets]
        if shared := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'has {shared} twice. Give it one entry, with all of its "events".')
        return targets

    @field_validator("public_url")
    @classmethod
    def _is_a_prefix(cls, url: str | None) -> str | None:
        if url and re.search("[?#]", url):
            raise ValueError('cannot have a "?" or a "#", since paths are added to it.')
        return url and url.rstrip("/")

    @field_validator("database")
    @classmethod
    def _has_no_password(cls, url: str | None) -> str | None:
        if url and re.search(r"^[^/]*//[^/:]*:[^?]*@|password\s*=", url, re.IGNORECASE):
            raise ValueError("has a password in it. Put the URL in ISTHMUS_DATABASE, or the password in PGPASSWORD.")
        if url and not url.startswith(("postgresql://", "postgres://")):
            raise ValueError("must start with postgresql://. For SQLite, remove the key.")
        return url
