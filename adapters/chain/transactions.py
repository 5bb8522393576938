"""Sending a transaction so that it is paid for once, however often its command is run.

An account's nonce can be used once. So a transaction's nonce and hash are stored before it is sent, and a later try
uses the same nonce unless the chain has given that to something else.
"""

from __future__ import annotations

import asyncio
import hashlib
import time
from contextlib import suppress
from decimal import Decimal
from typing import Protocol

import msgspec
from eth_account import Account
from eth_typing import ChecksumAddress, HexStr
from eth_utils.currency import from_wei
from web3.exceptions import TransactionNotFound, Web3RPCError
from web3.types import TxParams, TxReceipt, Wei

from isthmus.adapters.chain.node import Node, reason_of
from isthmus.gateway.errors import Invalid, Unavailable

_POLL_SECONDS = 0.5


class Facts(Protocol):
    """Texts by name, shared by every process of a home."""

    async def get(self, name: str) -> str | None: ...

    async def swap(self, name: str, old: str | None, new: str | None) -> bool:
        """Changes it only if it is `old`. Returns whether it is `new` afterwards."""
        ...


class _Tries(msgspec.Struct, frozen=True):
    """The transactions that were signed for one purpose."""

    call: str = ""
    sender: str = ""
    nonce: int = -1
    hashes: tuple[str, ...] = ()


class Sender:
    """A wallet on one chain. Its key is used to sign, and for nothing else."""

    def __init__(self, node: Node, key: str, facts: Facts, max_fee: Decimal, wait_seconds: float) -> None:
        self._account = Account.from_key(key)
        self.address: ChecksumAddress = self._account.address
        self._node = node
        self._eth = node.web3.eth
        self._facts = facts
        self._max_fee = max_fee
        self._wait_seconds = wait_seconds

    async def send(self, purpose: str, to: ChecksumAddress, data: bytes) -> TxReceipt:
        """The mined transaction, which may be one that an earlier try sent. Raises `Unavailable`."""
        stored = await self._facts.get(self._name(purpose))
        earlier = msgspec.json.decode(stored, type=_Tries) if stored else _Tries()
        call = hashlib.sha256(to.encode() + data).hexdigest()
        hashes = earlier.hashes if earlier.call == call else ()
        # This is read first, so that a try that is mined meanwhile is not taken for one that lost its nonce.
        used = await self._eth.get_transaction_count(self.address, "latest")
        if (mined := await self._mined(hashes)) and mined["status"]:
            return mined
        if earlier.sender == self.address and earlier.nonce >= used:
            nonce = earlier.nonce
        else:
            nonce = await self._eth.get_transaction_count(self.address, "pending")
            hashes = hashes if earlier.sender != self.address and not mined else ()
        if not await self._is_waiting(hashes):
            transaction = await self._priced({"from": self.address, "to": to, "data": data})
            signed = self._account.sign_transaction({**transaction, "nonce": nonce})
            hashes = tuple(dict.fromkeys((*hashes, signed.hash.to_0x_hex())))
            tries = msgspec.json.encode(_Tries(call, self.address, nonce, hashes)).decode()
            if not await self._facts.swap(self._name(purpose), stored, tries):
                raise Unavailable("Another command is sending the same transaction. Try again when it has ended.")
            await self._broadcast(signed.raw_transaction)
        return await self._awaited(hashes)

    async def forget(self, purpose: str) -> None:
        """After this, the same call is sent again if it is asked for again."""
        await self._facts.swap(self._name(purpose), await self._facts.get(self._name(purpose)), None)

    def _name(self, purpose: str) -> str:
        return f"transaction on {self._node.network}: {purpose}"

    async def _priced(self, call: TxParams) -> TxParams:
        gas = await self._eth.estimate_gas(call) * 6 // 5
        tip = await self._eth.max_priority_fee
        price = tip + 2 * await self._base_fee()
        fee = from_wei(gas * price, "ether")
        if fee > self._max_fee:
            raise Unavailable(
                f"{self._node.name} quotes a fee of up to {fee:f} of the chain's coin, and chain.max_fee is "
                f"{self._max_fee:f}. Wait for lower fees, or raise it in isthmus.yaml."
            )
        if (balance := from_wei(await self._eth.get_balance(self.address), "ether")) < fee:
            raise self._out_of_funds(f"it has {balance:f} of the chain's coin, and the fee may be {fee:f}")
        chain_id = int(self._node.network.partition(":")[2])
        return {**call, "chainId": chain_id, "gas": gas, "maxPriorityFeePerGas": tip, "maxFeePerGas": Wei(price)}

    async def _base_fee(self) -> int:
        if (fee := (await self._eth.get_block("latest")).get("baseFeePerGas")) is None:
            raise Invalid(f"{self._node.network} does not price its transactions by EIP-1559, so it cannot be used.")
        return fee

    async def _broadcast(self, raw: bytes) -> None:
        try:
            await self._eth.send_raw_transaction(raw)
        except Web3RPCError as error:
            if "insufficient funds" in reason_of(error).lower():
                raise self._out_of_funds("the node says that it cannot pay the fee") from None
            raise

    def _out_of_funds(self, detail: str) -> Unavailable:
        return Unavailable(f"The wallet {self.address} is out of funds on {self._node.network}: {detail}.")

    async def _is_waiting(self, hashes: tuple[str, ...]) -> bool:
        """Whether the node holds one of them, at a price that can still be mined."""
        for each in hashes:
            with suppress(TransactionNotFound):
                held = await self._eth.get_transaction(HexStr(each))
                if held["maxFeePerGas"] >= await self._base_fee():
                    return True
        return False

    async def _mined(self, hashes: tuple[str, ...]) -> TxReceipt | None:
        for each in hashes:
            with suppress(TransactionNotFound):
                return await self._eth.get_transaction_receipt(HexStr(each))
        return None

    async def _awaited(self, hashes: tuple[str, ...]) -> TxReceipt:
        deadline = time.monotonic() + self._wait_seconds
        while not (mined := await self._mined(hashes)):
            if time.monotonic() > deadline:
                waited = f"{self._wait_seconds:g} s (chain.wait_seconds)"
                raise Unavailable(f"The transaction {hashes[-1]} was sent, and has not been mined after {waited}.")
            await asyncio.sleep(_POLL_SECONDS)
        if not mined["status"]:
            raise Unavailable(f"The transaction {mined['transactionHash'].to_0x_hex()} was mined, and failed.")
        return mined
