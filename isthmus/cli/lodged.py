"""What `isthmus receipt verify` checks and says of a receipt's lodging."""

from __future__ import annotations

from collections.abc import Iterator

from isthmus.gateway.errors import Invalid, Unavailable
from isthmus.gateway.json import Json
from isthmus.gateway.receipts.document import Receipt, Unverified
from isthmus.loop import execute


def check_lodged(receipt: Receipt, rpc_url: str | None, ipfs_url: str | None) -> dict[str, Json]:
    """What each node confirms, or None where none was asked. Raises `Unverified` if one differs."""
    found = {"claimed": receipt.get("lodging") is not None, "chain": None, "ipfs": None}
    if rpc_url is None and ipfs_url is None:
        return found
    confirmed = execute(_ask(receipt, rpc_url, ipfs_url))
    if isinstance(confirmed, Unverified):
        raise confirmed
    return found | confirmed


def described(receipt: Receipt, found: dict[str, Json]) -> Iterator[str]:
    claim = receipt.get("lodging")
    chain, ipfs = found["chain"], found["ipfs"]
    if chain:
        yield "Its hash was lodged by {by} at {at}, on {network} in block {block}.".format_map(chain)
    elif found["claimed"]:
        yield "It says that it was lodged. The chain was not checked: give a node with --rpc-url."
    if ipfs:
        yield f"{ipfs['uri']} has {'the whole receipt' if ipfs['published'] else 'its hash'}."
    elif isinstance(claim, dict) and claim.get("ipfs"):
        yield "IPFS was not checked: give a node with --ipfs-url."


async def _ask(receipt: Receipt, rpc_url: str | None, ipfs_url: str | None) -> dict[str, Json] | Unverified:
    """A node that fails ends the command with 2, since that says nothing of the receipt."""
    from isthmus.adapters.chain.extra import require

    require("Checking a lodged receipt")
    from isthmus.adapters.chain.lodging import confirm

    try:
        return await confirm(receipt, rpc_url, ipfs_url)
    except Unverified as differs:
        return differs
    except (Invalid, Unavailable) as fault:
        raise Invalid(f"Its signature is good, but its lodging could not be checked. {fault}") from None
