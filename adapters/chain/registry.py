"""The identity registry of ERC-8004: a contract that gives each agent an id, and holds a URI for it."""

from __future__ import annotations

from typing import Any

from web3 import Web3
from web3.exceptions import BadFunctionCallOutput, ContractLogicError

from isthmus.adapters.chain.node import Node
from isthmus.adapters.chain.transactions import Sender
from isthmus.gateway.errors import Invalid, Unknown

_REGISTERED = Web3.keccak(text="Registered(uint256,string,address)")
_FUNCTIONS = {
    "register": ((), ("uint256",)),
    "setAgentURI": (("uint256", "string"), ()),
    "tokenURI": (("uint256",), ("string",)),
    "ownerOf": (("uint256",), ("address",)),
}
_ABI = [
    {
        "type": "function",
        "name": name,
        "inputs": [{"name": "", "type": each} for each in takes],
        "outputs": [{"name": "", "type": each} for each in gives],
    }
    for name, (takes, gives) in _FUNCTIONS.items()
]


class Registry:
    """One registry, on the chain of a node."""

    def __init__(self, node: Node, address: str) -> None:
        self._eth = node.web3.eth
        self._address = Web3.to_checksum_address(address)
        self._contract = self._eth.contract(self._address, abi=_ABI)
        self.name = f"{node.network}:{self._address}"
        """As the standard's `agentRegistry` writes it."""

    async def owner(self, agent_id: int) -> str:
        """Raises `Unknown`."""
        return str(await self._read("ownerOf", agent_id))

    async def uri(self, agent_id: int) -> str:
        """Raises `Unknown`."""
        return str(await self._read("tokenURI", agent_id))

    async def register(self, sender: Sender, purpose: str) -> int:
        """A new id, with no URI yet. The same `purpose` gives the same id, until `sender` forgets it."""
        # An address with no code takes any call, and keeps the fee.
        if not await self._eth.get_code(self._address):
            raise self._not_a_registry()
        mined = await sender.send(purpose, self._address, self._call("register"))
        for log in mined["logs"]:
            if log["address"] == self._address and log["topics"][:1] == [_REGISTERED]:
                return int.from_bytes(log["topics"][1])
        raise self._not_a_registry()

    async def set_uri(self, sender: Sender, agent_id: int, uri: str) -> bool:
        """Returns whether it had to be changed."""
        purpose = f"set the URI of {self.name}:{agent_id}"
        differs = await self.uri(agent_id) != uri
        if differs:
            await sender.send(purpose, self._address, self._call("setAgentURI", agent_id, uri))
        await sender.forget(purpose)
        return differs

    def _call(self, function: str, *arguments: object) -> bytes:
        return bytes.fromhex(self._contract.encode_abi(function, arguments).removeprefix("0x"))

    async def _read(self, function: str, agent_id: int) -> Any:
        try:
            return await self._contract.functions[function](agent_id).call()
        except ContractLogicError:
            raise Unknown(f"The registry {self.name} has no agent {agent_id}.") from None
        except UnicodeDecodeError:
            raise Invalid(f"The URI of agent {agent_id} in {self.name} is not text.") from None
        except BadFunctionCallOutput:
            raise self._not_a_registry() from None

    def _not_a_registry(self) -> Invalid:
        return Invalid(f"There is no ERC-8004 identity registry at {self.name}. Check its address and its network.")
