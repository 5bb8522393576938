"""The `anthropic` SDK's own client for each place that serves Claude. Importing this module imports the SDK."""

from __future__ import annotations

import os
from typing import Any

import anthropic
import httpx2

from isthmus.adapters.http.providers import credential_fault
from isthmus.gateway.models.model import Endpoint, ModelError

Sdk = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

_DEFAULT_URL = "https://api.anthropic.com"
_CONNECT_SECONDS = 10


def sdk_for(endpoint: Endpoint, silence_seconds: float) -> Sdk:
    """Raises `ModelError` if the endpoint's settings are not enough."""
    if fault := credential_fault(endpoint):
        raise ModelError(fault, billable=False)
    if endpoint.api == "anthropic" and not endpoint.api_key:
        raise ModelError("The API key is empty.", billable=False)
    base_url = endpoint.base_url or (_DEFAULT_URL if endpoint.api == "anthropic" else None)
    options: dict[str, Any] = {
        "base_url": base_url and _checked(base_url),
        "max_retries": 0,
        "timeout": httpx2.Timeout(silence_seconds, connect=_CONNECT_SECONDS),
        "default_headers": _headers(endpoint),
        # The SDK's spans can carry prompts, which would go round the gateway's redaction.
        "open_telemetry": False,
        "http_client": anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
    }
    key = endpoint.api_key or None
    try:
        match endpoint.api:
            case "bedrock":
                return anthropic.AsyncAnthropicBedrock(api_key=key, aws_region=endpoint.region, **options)
            case "vertex":
                place = {"region": endpoint.region, "project_id": endpoint.project}
                options |= {name: value for name, value in place.items() if value}
                return anthropic.AsyncAnthropicVertex(access_token=key, **options)
            case "foundry":
                return anthropic.AsyncAnthropicFoundry(api_key=key, **options)
        return anthropic.AsyncAnthropic(api_key=key, **options)
    except (ValueError, anthropic.AnthropicError) as error:
        raise ModelError(f'The "{endpoint.api}" provider is not set up: {error}', billable=False) from None


def _headers(endpoint: Endpoint) -> dict[str, str | anthropic.Omit]:
    """The SDK adds ANTHROPIC_CUSTOM_HEADERS by itself, and those can hold credentials that are not for this server."""
    ambient = (line.partition(":") for line in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    wanted = dict(endpoint.headers)
    headers: dict[str, str | anthropic.Omit] = {}
    for name in (name.strip() for name, colon, _ in ambient if colon):
        if name.lower() == "authorization" and "authorization" not in wanted:
            headers[name] = f"Bearer {endpoint.api_key}"
        else:
            headers[name] = wanted.pop(name.lower(), anthropic.omit)
    # Local servers drop kept connections unannounced, and without TLS there is no handshake to save.
    return {**headers, **wanted, **({"Connection": "close"} if (endpoint.base_url or "").startswith("http:") else {})}


def _checked(text: str) -> str:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise ModelError("The model's base_url is not a valid http:// or https:// address.", billable=False)
    return text
