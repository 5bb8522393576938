"""A chain's node, through `web3`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from web3 import AsyncWeb3
from web3.exceptions import Web3Exception, Web3RPCError
from web3.providers.async_base import AsyncJSONBaseProvider
from web3.types import RPCEndpoint, RPCResponse

from isthmus.adapters.chain.endpoint import Endpoint
from isthmus.gateway.errors import Invalid, Unavailable

_MOST_BYTES = 4 * 1024 * 1024


class _Provider(AsyncJSONBaseProvider):
    """Sends through the gateway's own client, which bounds sizes and times, and logs no URL."""

    global_ccip_read_enabled = False
    """Otherwise a contract could name any URL for this machine to fetch."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self._endpoint = endpoint

    async def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        request = self.encode_rpc_request(method, params)
        status, body = await self._endpoint.post(request, "application/json", _MOST_BYTES)
        if status != 200:
            raise Unavailable(f"{self._endpoint.name} answered with HTTP {status}. Check its URL and its key.")
        return self.decode_rpc_response(body)


@dataclass(frozen=True)
class Node:
    """A node that is known to be on `network`."""

    web3: AsyncWeb3[Any]
    network: str
    name: str


@asynccontextmanager
async def connected(endpoint: Endpoint, network: str) -> AsyncIterator[Node]:
    """Raises `Invalid` if it is on another chain. What goes wrong with it inside the block becomes `Unavailable`."""
    web3 = AsyncWeb3(_Provider(endpoint), middleware=[])
    try:
        if (actual := f"eip155:{await web3.eth.chain_id}") != network:
            raise Invalid(f"{endpoint.name} is on {endpoint.quoted(actual)}, not on {network}. Name a node of that.")
        yield Node(web3, network, endpoint.name)
    except Web3RPCError as error:
        raise Unavailable(f"{endpoint.name} refused: {endpoint.quoted(reason_of(error))}.") from None
    except Web3Exception as error:
        raise Unavailable(f"{endpoint.name} failed: {endpoint.quoted(error)}.") from None
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        # This is how `web3` reports an answer of the wrong shape.
        raise Unavailable(f"{endpoint.name} did not answer as an Ethereum node does. Check its URL.") from None


def reason_of(error: Web3RPCError) -> str:
    stated = (error.rpc_response or {}).get("error")
    return str(stated.get("message") if isinstance(stated, dict) else error.message)
