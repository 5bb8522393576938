"""`chain` in the settings, and how networks, addresses and wallets' keys are written."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from isthmus.gateway.config.values import Conflict, Duration, Name, Number, Section, Url, Variable

NETWORK = "eip155:[1-9][0-9]{0,17}"
ADDRESS = "0x[0-9a-fA-F]{40}"
_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def is_wallet_key(text: str) -> bool:
    return bool(re.fullmatch("(0x)?[0-9a-fA-F]{64}", text)) and 0 < int(text, 16) < _CURVE_ORDER


def _network(text: str) -> str:
    if not re.fullmatch(NETWORK, text.lower()):
        raise ValueError('must be "eip155:" and the id of a chain, such as eip155:8453 for Base.')
    return text.lower()


def _address(text: str) -> str:
    if not re.fullmatch(ADDRESS, text) or not int(text, 16):
        raise ValueError("must be an address: 0x and 40 hexadecimal digits, not all zero. It is never a private key.")
    return text


Network = Annotated[Name, AfterValidator(_network)]
Address = Annotated[Name, AfterValidator(_address)]


class ChainSettings(Section):
    network: Network = Field(description="The chain, as `eip155:` and its id. A node on any other is refused.")
    rpc_url: Url | None = Field(default=None, description="The JSON-RPC URL of a node of that chain.")
    rpc_url_env: Variable | None = Field(default=None, description="The variable that holds it, if it has a key in it.")
    wallet_key_env: Variable | None = Field(
        default=None, description="The variable that holds the private key of the wallet that pays the fees."
    )
    registry: Address | None = Field(default=None, description="The address of an ERC-8004 identity registry.")
    ipfs_url: Url | None = Field(default=None, description="The URL of an IPFS node's RPC API, without `/api/v0`.")
    ipfs_url_env: Variable | None = Field(
        default=None, description="The variable that holds it, if it has a key or a password in it."
    )
    max_fee: Number = Field(
        default=0.01,
        validate_default=True,
        gt=0,
        description="The most that one transaction may cost, in the chain's own coin.",
    )
    wait_seconds: Duration = Field(default=120, description="How long a command waits for a transaction to be mined.")

    @model_validator(mode="after")
    def _names_each_node_once(self) -> Self:
        if not (self.rpc_url or self.rpc_url_env):
            raise Conflict("network", 'needs a node beside it, as "rpc_url" or "rpc_url_env".')
        for key in ("rpc_url", "ipfs_url"):
            if getattr(self, key) and getattr(self, f"{key}_env"):
                raise Conflict(f"{key}_env", f'cannot stand beside "{key}". Keep one of them.')
        return self
