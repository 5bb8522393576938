"""A receipt's salted hash on a chain, and on IPFS.

On the chain it is the data of a transaction from the wallet to itself. That needs no contract, and cannot be changed.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated

import msgspec
from eth_typing import HexStr
from web3.exceptions import TransactionNotFound

from isthmus.adapters.chain.endpoint import Endpoint
from isthmus.adapters.chain.ipfs import Ipfs
from isthmus.adapters.chain.node import Node, connected
from isthmus.adapters.chain.transactions import Sender
from isthmus.adapters.http.client import Outbound
from isthmus.gateway.config.chain import ADDRESS, NETWORK
from isthmus.gateway.json import Json, encode
from isthmus.gateway.receipts.document import Receipt, Unverified, read, salted_hash, written

FORMAT = "isthmus-lodging-1"


class Lodging(msgspec.Struct, frozen=True):
    """A receipt's `lodging`."""

    network: Annotated[str, msgspec.Meta(pattern=f"^{NETWORK}$")]
    transaction: Annotated[str, msgspec.Meta(pattern="^0x[0-9a-f]{64}$")]
    account: Annotated[str, msgspec.Meta(pattern=f"^{ADDRESS}$")]
    ipfs: str | None = None
    published: bool = False
    """What is on IPFS is the receipt itself, and not only its hash."""


def lodging_of(receipt: Receipt) -> Lodging | None:
    """Raises `Unverified`."""
    try:
        return None if receipt.get("lodging") is None else msgspec.convert(receipt["lodging"], Lodging)
    except msgspec.ValidationError:
        raise Unverified('Its "lodging" is not one that this version knows.') from None


async def lodge(receipt: Receipt, node: Node, sender: Sender) -> Lodging:
    """One receipt is only ever paid for once."""
    mined = await sender.send(f"lodge {salted_hash(receipt)}", sender.address, _data(receipt))
    return Lodging(node.network, mined["transactionHash"].to_0x_hex(), mined["from"])


def hash_file(receipt: Receipt) -> bytes:
    return encode({"format": FORMAT, "salted_hash": salted_hash(receipt)})


async def confirm(receipt: Receipt, rpc_url: str | None, ipfs_url: str | None) -> dict[str, Json]:
    """What each of these nodes holds of it. Raises `Unverified` if that differs, and another `Refusal` if one fails."""
    if (lodging := lodging_of(receipt)) is None:
        raise Unverified("It does not say that it was lodged.")
    outbound, confirmed = Outbound(), {}
    try:
        if rpc_url is not None:
            async with connected(Endpoint(outbound, rpc_url, "chain"), lodging.network) as node:
                confirmed["chain"] = await _check_chain(receipt, lodging, node)
        if ipfs_url is not None:
            confirmed["ipfs"] = await _check_ipfs(receipt, lodging, Ipfs(Endpoint(outbound, ipfs_url, "IPFS")))
    finally:
        await outbound.close()
    return confirmed


async def _check_chain(receipt: Receipt, lodging: Lodging, node: Node) -> dict[str, Json]:
    """Who lodged it and when, as the chain has it."""
    eth, named = node.web3.eth, f"transaction {lodging.transaction}"
    try:
        sent = await eth.get_transaction(HexStr(lodging.transaction))
        mined = await eth.get_transaction_receipt(HexStr(lodging.transaction))
    except TransactionNotFound:
        raise Unverified(f"{node.name} has no mined {named}. If it drops old ones, ask an archive node.") from None
    if sent["input"] != _data(receipt):
        raise Unverified(f"The {named} does not hold this receipt's hash.")
    if sent["from"].lower() != lodging.account.lower():
        raise Unverified(f"The {named} was sent by {sent['from']}, not by {lodging.account}.")
    at = datetime.fromtimestamp((await eth.get_block(mined["blockNumber"]))["timestamp"], UTC)
    where = {"network": node.network, "transaction": lodging.transaction, "block": mined["blockNumber"]}
    return where | {"by": sent["from"], "at": f"{at:%Y-%m-%dT%H:%M:%SZ}"}


async def _check_ipfs(receipt: Receipt, lodging: Lodging, ipfs: Ipfs) -> dict[str, Json]:
    if lodging.ipfs is None:
        raise Unverified("It was not put on IPFS.")
    content = await ipfs.read(lodging.ipfs, 2 * len(written(receipt)))
    if not (_is_copy(content, receipt) if lodging.published else content == hash_file(receipt)):
        raise Unverified(f"{lodging.ipfs} is not of this receipt.")
    return {"uri": lodging.ipfs, "published": lodging.published}


def _is_copy(content: bytes, receipt: Receipt) -> bool:
    try:
        return salted_hash(read(content)) == salted_hash(receipt)
    except Unverified:
        return False


def _data(receipt: Receipt) -> bytes:
    return FORMAT.encode() + bytes.fromhex(salted_hash(receipt))
