"""Whether a server of Chat Completions takes a key and has a model, found without paying for anything."""

import msgspec

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.providers import credential_fault, refusal
from isthmus.gateway.config.limits import MIB
from isthmus.gateway.config.problems import suggestion
from isthmus.gateway.models.model import Endpoint, ModelError

_VENDOR_URL = "https://api.openai.com/v1"
_NO_LIST = (403, 404, 405, 501)
"""A key that may call models need not be allowed to list them."""


class _Listed(msgspec.Struct):
    """One model of a server's list."""

    id: str


class _Models(msgspec.Struct):
    """The answer to `GET /models`."""

    data: list[_Listed]


async def probe_openai(outbound: Outbound, endpoint: Endpoint, model: str) -> str | None:
    """Asks for its list of models. Raises `ModelError`, or returns a doubt that remains."""
    if fault := credential_fault(endpoint):
        raise ModelError(fault, billable=False)
    url = (endpoint.base_url or _VENDOR_URL).rstrip("/") + "/models"
    headers = {"authorization": f"Bearer {endpoint.api_key}", **dict(endpoint.headers)}
    try:
        async with outbound.request("GET", url, headers, guarded=False, max_bytes=16 * MIB) as response:
            body = await response.read()
    except HttpError as error:
        raise ModelError(str(error), billable=False) from None
    if response.status in _NO_LIST:
        return f"It answers, but lists no models (HTTP {response.status}), so the model and the key are untried."
    if response.status != 200:
        raise refusal(endpoint, response.status, response.headers, body)
    try:
        listed = [each.id for each in msgspec.json.decode(body, type=_Models).data]
    except msgspec.DecodeError:
        return "It answers, but not with a list of models. Does its address end in /v1?"
    # Local servers and clouds also serve names that they do not list.
    return None if model in listed else f"It does not list that model.{suggestion(model, listed)}"
