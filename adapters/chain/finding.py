"""Finding an agent by its id. Anybody can register anything, so nothing that an entry says is trusted."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from yarl import URL

from isthmus.adapters.chain.configured import Configured
from isthmus.adapters.chain.registry import Registry
from isthmus.adapters.http.addresses import AddressRule
from isthmus.adapters.http.failures import HttpError, place_of
from isthmus.adapters.http.registrations import REGISTRATIONS_PATH
from isthmus.gateway.config.chain import ADDRESS, NETWORK
from isthmus.gateway.errors import Invalid, Unavailable
from isthmus.gateway.json import Json

_ID = re.compile(f"(?:({NETWORK}):({ADDRESS})[:#/])?([0-9]{{1,77}})", re.IGNORECASE)
_FILE_BYTES = 256 * 1024
_LONGEST_URL = 2000
_SECONDS = 30


class Found(NamedTuple):
    """An agent whose domain vouches for its id."""

    name: str
    """The registry and the id."""
    owner: str
    endpoint: str
    sells: bool


class Finder:
    """Reads entries of registries on a home's chain."""

    def __init__(self, chain: Configured, allow_private: Sequence[str]) -> None:
        self._chain = chain
        self._outbound = chain.outbound
        self._allowed = AddressRule(allow_private)

    async def find(self, given: str) -> Found:
        """Raises `Invalid`, `Unknown` or `Unavailable`."""
        address, agent_id = self._parsed(given)
        async with self._chain.node() as node:
            registry = Registry(node, address)
            owner, uri = await registry.owner(agent_id), await registry.uri(agent_id)
        try:
            file = _object(await self._content(uri.strip()), "Its registration file")
            if file.get("active") is False:
                raise Invalid("Its owner has marked it as not active.")
            endpoint = self._checked(_a2a_endpoint(file), "Its A2A endpoint")
            await self._check_vouched(endpoint, registry.name, agent_id)
        except (Invalid, Unavailable) as fault:
            raise type(fault)(f"Agent {agent_id} of {registry.name} was not added. {fault}") from None
        sells = file.get("x402Support") is True
        return Found(f"{registry.name}:{agent_id}", owner, str(endpoint.with_fragment(None)), sells)

    def _parsed(self, given: str) -> tuple[str, int]:
        if not (found := _ID.fullmatch(given.strip())):
            raise Invalid("--registry takes an agent's number, such as 7, or the whole of eip155:CHAIN:ADDRESS:NUMBER.")
        network, address, number = found.groups()
        if network and network.lower() != (ours := self._chain.settings.network):
            raise Invalid(f"That id is on {network}, and chain.network in isthmus.yaml is {ours}.")
        return address or self._chain.registry(), int(number)

    async def _content(self, uri: str) -> bytes:
        match uri.partition(":")[0].lower():
            case "data":
                return _inline(uri)
            case "ipfs":
                return await self._chain.ipfs().read(uri, _FILE_BYTES)
            case "https" | "http":
                return await self._fetch(self._checked(uri, "Its registration file"))
            case "":
                raise Invalid("It has no registration file yet.")
        raise Invalid("Its registration file is not at an https:, ipfs: or data: URI.")

    def _checked(self, url: str, what: str) -> URL:
        """Only TLS ties a name to a server: without it, a stranger could later point theirs at one of ours."""
        if len(url) > _LONGEST_URL or not url.isprintable() or " " in url:
            raise Invalid(f"{what} has a URL that is too long, or has spaces or hidden characters in it.")
        try:
            target = self._outbound.check(url, guarded=True)
        except HttpError as error:
            raise Invalid(f"{what} cannot be used. {error}") from None
        if target.raw_user or target.raw_password:
            raise Invalid(f"{what} has a user name or a password in its URL.")
        host = target.raw_host or ""
        if target.scheme != "https" and not self._allowed.lists(host) and AddressRule().permits_host(host):
            raise Invalid(f"{what} is not https, and {place_of(target)} is not listed in webhooks.allow_private.")
        return target

    async def _check_vouched(self, endpoint: URL, registry: str, agent_id: int) -> None:
        doubt = f"It names {place_of(endpoint)}, which does not vouch for it"
        try:
            listing = _object(await self._fetch(endpoint.origin().with_path(REGISTRATIONS_PATH)), REGISTRATIONS_PATH)
        except Invalid as fault:
            raise Invalid(f"{doubt}. {fault}") from None
        entries = _objects(listing.get("registrations"))
        listed = [(str(each.get("agentRegistry")).lower(), str(each.get("agentId"))) for each in entries]
        if (registry.lower(), str(agent_id)) not in listed:
            raise Invalid(f"{doubt}: the id is not in its {REGISTRATIONS_PATH}.")

    async def _fetch(self, url: URL) -> bytes:
        try:
            async with self._outbound.request(
                "GET", str(url), guarded=True, max_bytes=_FILE_BYTES, total_seconds=_SECONDS
            ) as response:
                if response.status != 200:
                    failure = Unavailable if response.status >= 500 else Invalid
                    raise failure(f"{place_of(url)} answered with HTTP {response.status} for {url.raw_path[:100]}.")
                return await response.read()
        except HttpError as error:
            raise (Invalid if error.permanent else Unavailable)(str(error)) from None


def _inline(uri: str) -> bytes:
    header, _, data = uri.partition(",")
    content = unquote_to_bytes(data)
    if header.lower().endswith(";base64"):
        try:
            content = base64.b64decode(content + b"==", altchars=b"-_")
        except ValueError:
            raise Invalid("Its data: URI is not base64, as it says that it is.") from None
    if len(content) > _FILE_BYTES:
        raise Invalid(f"Its registration file is larger than {_FILE_BYTES:,} bytes.")
    return content


def _object(content: bytes, what: str) -> dict[str, Json]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Invalid(f"{what} is not a JSON object.")
    return value


def _objects(value: Json) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _a2a_endpoint(file: dict[str, Json]) -> str:
    """Earlier drafts of the standard call the list `endpoints`."""
    for service in _objects(file.get("services")) + _objects(file.get("endpoints")):
        if str(service.get("name")).upper() == "A2A" and isinstance(endpoint := service.get("endpoint"), str):
            return endpoint.strip()
    raise Invalid("Its registration file names no A2A endpoint.")
