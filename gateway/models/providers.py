"""Which provider serves a model, and its address and credentials as the environment gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec

from isthmus.gateway.config.providers import BUILT_IN, Api, Provider
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.names import fits

MESSAGES_APIS: tuple[Api, ...] = ("anthropic", "bedrock", "vertex", "foundry")

_KEY_VARIABLES: dict[Api, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "vertex": (),
    "foundry": ("ANTHROPIC_FOUNDRY_API_KEY",),
}
_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_CREDENTIAL_HEADER = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_NO_KEY = "none"
"""For a server that asks for no key. The SDK would otherwise look for one of its own."""


def all_providers(settings: Settings) -> dict[str, Provider]:
    """The operator's in the order written, then the built-in ones that those do not replace."""
    return {**settings.providers, **{name: each for name, each in BUILT_IN.items() if name not in settings.providers}}


def provider_for(settings: Settings, model: str, apis: Collection[Api], otherwise: str) -> str:
    """The name of the first provider that speaks one of `apis` and lists `model`."""
    listing = (name for name, each in settings.providers.items() if each.api in apis and fits((model,), each.models))
    return next(listing, otherwise)


@dataclass(frozen=True)
class Access:
    """The way to one provider. A card may give an address and a key of its own."""

    provider: Provider
    base_url: str | None = None
    key_variable: str | None = None

    def missing(self) -> str | None:
        """What this process lacks, as the rest of a sentence that begins with who needs it."""
        api, variables = self.provider.api, self.key_variables
        if self.needs_key and not self._key:
            return f"needs an API key. Set {variables[0]} in the environment that Isthmus starts in."
        for header, variable in self.provider.headers_env.items():
            if not os.environ.get(variable, "").strip():
                return f"needs the header {header}. Set {variable} in the environment that Isthmus starts in."
        module = "botocore" if api == "bedrock" else "google.auth" if api == "vertex" and not self._key else None
        if module and not (find_spec(module.partition(".")[0]) and find_spec(module)):
            return f'needs the extra "{api}". Install Isthmus again with [{api}] after its path.'
        return None

    def endpoint(self) -> Endpoint:
        provider = self.provider
        headers = {} if self._third_party else _custom_headers(provider.api)
        for header, variable in provider.headers_env.items():
            headers[header.lower()] = os.environ.get(variable, "").strip()
        key = self._key or (_NO_KEY if provider.api in _URL_VARIABLES else "")
        return Endpoint(self._url, key, provider.api, tuple(headers.items()), provider.region, provider.project)

    @property
    def _third_party(self) -> bool:
        """Whether it only speaks a vendor's API, and so must not be sent that vendor's credentials."""
        return self.provider.api in _URL_VARIABLES and self.provider.base_url is not None

    @property
    def _url(self) -> str | None:
        variable = _URL_VARIABLES.get(self.provider.api)
        return self.base_url or self.provider.base_url or (variable and os.environ.get(variable, "").strip()) or None

    @property
    def key_variables(self) -> tuple[str, ...]:
        if named := self.key_variable or self.provider.api_key_env:
            return (named,)
        return () if self._third_party else _KEY_VARIABLES[self.provider.api]

    @property
    def _key(self) -> str:
        return next(filter(None, (os.environ.get(name, "").strip() for name in self.key_variables)), "")

    @property
    def needs_key(self) -> bool:
        if self.key_variable or self.provider.api_key_env:
            return True
        if self.provider.api == "openai":
            return self._url is None
        return self.provider.api in ("anthropic", "foundry") and not self._third_party


def _custom_headers(api: Api) -> dict[str, str]:
    """From the variable that the vendor's SDK reads: a `Name: value` on each line."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS" if api == "openai" else "ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    return {name.strip().lower(): value.strip() for name, colon, value in (x.partition(":") for x in lines) if colon}


def key_variables(settings: Settings) -> set[str]:
    """The variables that hold providers' credentials, or say where a vendor's SDK sends its calls."""
    usual = {name for provider in all_providers(settings).values() for name in _KEY_VARIABLES[provider.api]}
    own = {name for provider in settings.providers.values() for name in variables_in(provider)}
    return {*usual, *own, *_URL_VARIABLES.values(), "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"}


def vendor_secrets() -> set[str]:
    """The credentials that providers take from the environment without any file naming them."""
    variables = [name for names in _KEY_VARIABLES.values() for name in names]
    secrets = {os.environ.get(name, "") for name in (*variables, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")}
    for header, value in (*_custom_headers("anthropic").items(), *_custom_headers("openai").items()):
        if _CREDENTIAL_HEADER.search(header):
            secrets.add(value.removeprefix("Bearer "))
    return secrets
