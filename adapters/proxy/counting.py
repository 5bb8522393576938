"""Having the provider count an agent's prompt."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from isthmus.adapters.http.providers import ProviderClient, count_tokens
from isthmus.adapters.proxy.errors import ApiError
from isthmus.adapters.proxy.request import ApiRequest
from isthmus.gateway.models.model import Endpoint, ModelError

_PAUSES = (0.25, 1.0)
"""Seconds before each further attempt."""


async def count_prompt(
    client: ProviderClient, endpoint: Endpoint, request: ApiRequest, query: str, headers: Mapping[str, str]
) -> int | None:
    """None if it cannot count. If it fails to, and nothing else bounds the prompt, that is the call's own failure."""
    path, body = request.count_request()
    pauses = list(_PAUSES)
    while True:
        try:
            return await count_tokens(client, endpoint, path + query, headers, body)
        except ModelError as error:
            if error.retryable and pauses:
                await asyncio.sleep(pauses.pop(0))
            elif request.unsized is None:
                return None
            else:
                status = 503 if error.retryable else 502 if error.status in (None, 401) else 400
                text = f"A call with {request.unsized} must be counted before it can be paid for. {error}"
                raise ApiError(status, text, retry=error.retryable) from None
