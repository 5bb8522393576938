"""`isthmus receipt create --lodge`."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.facts import FactRows
from isthmus.cli.opening import load, operating, operator
from isthmus.gateway.audit.records import Record
from isthmus.gateway.errors import Invalid, Unavailable
from isthmus.gateway.json import Json
from isthmus.gateway.receipts.document import Receipt, Unverified, read, salted_hash, written
from isthmus.gateway.receipts.issuing import Receipts
from isthmus.terminal import fail, say
from isthmus.wiring.parts import Parts
from isthmus.wiring.receipts import receipts


async def create_lodged(
    home: Path | None, task_id: str, out: Path, *, for_caller: bool, with_secrets: bool, publish: bool
) -> None:
    """The file is written before anything is sent, and again after each step, so a later try goes on from there."""
    if out.exists() and not out.is_file():
        raise Invalid(f"{out} is not an ordinary file, and a lodged hash is of no use without its receipt.")
    if publish:
        load(home)  # The cards name the secrets to redact, and `operating` goes on without them if one is broken.
    async with operating(home) as parts:
        issuer = receipts(parts)
        receipt = await issuer.create(operator(), task_id, for_caller=for_caller, with_secrets=with_secrets)
        if (earlier := _receipt_in(out)) and await _is_the_same(issuer, earlier, receipt):
            receipt = earlier
            say(f"{out} has this receipt already.")
        else:
            check_replaceable(out)
            _store(out, receipt)
            say(f"Wrote {out}.")
        try:
            await _lodge(parts, issuer, receipt, out, publish)
        except (Invalid, Unavailable) as fault:
            advice = f"{out} is a sound receipt. To lodge it, run the same command again: nothing is paid twice."
            raise type(fault)(f"{fault}\n{advice}") from None


def check_replaceable(path: Path) -> None:
    """Each receipt has a salt of its own, so no other would ever match the hash that was lodged."""
    if (earlier := _receipt_in(path)) and earlier.get("lodging"):
        fail(f"{path} holds a lodged receipt, which cannot be made again. Give another --out, or move it.")


async def _lodge(parts: Parts, issuer: Receipts, receipt: Receipt, out: Path, publish: bool) -> None:
    from isthmus.wiring.chain import chain_of

    async with chain_of(parts.gateway.home, "--lodge") as chain:
        from isthmus.adapters.chain.lodging import Lodging, hash_file, lodge, lodging_of

        async def recorded(lodging: Lodging) -> Receipt:
            reference = msgspec.to_builtins(lodging)
            # First, since a later try skips a step that the file shows as done.
            await AuditRows(parts.database).append([_audit_record(receipt, reference)])
            signed = await issuer.lodged(receipt, reference)
            _store(out, signed)
            return signed

        ipfs = chain.ipfs() if publish or chain.has_ipfs else None
        if (lodging := lodging_of(receipt)) is None:
            async with chain.node() as node:
                lodging = await lodge(receipt, node, chain.sender(node, FactRows(parts.database)))
            receipt = await recorded(lodging)
        say(f"Its salted hash is on {lodging.network}, in the transaction {lodging.transaction}.")
        if ipfs and (lodging.ipfs is None or (publish and not lodging.published)):
            uri = await ipfs.add(written(receipt) if publish else hash_file(receipt))
            await recorded(lodging := replace(lodging, ipfs=uri, published=publish))
    if lodging.ipfs:
        say(f"{'The whole receipt' if lodging.published else 'That hash, and nothing else,'} is at {lodging.ipfs}.")
    else:
        say('Nothing was put on IPFS, since "chain" in isthmus.yaml has no "ipfs_url".')


def _audit_record(receipt: Receipt, reference: dict[str, Json]) -> Record:
    task_id, detail = receipt["task_id"], reference | {"by": operator().name}
    return Record("lodged", receipt["caller"], receipt["agent"], task_id, task_id, detail)


async def _is_the_same(issuer: Receipts, earlier: Receipt, fresh: Receipt) -> bool:
    """Whether this gateway signed it, and it says what `fresh` says."""
    try:
        await issuer.check(earlier)
    except Unverified:
        return False
    return salted_hash(earlier) == salted_hash(fresh | {name: earlier[name] for name in ("salt", "issued_at")})


def _receipt_in(path: Path) -> Receipt | None:
    try:
        return read(path.read_bytes()) if path.is_file() else None
    except (OSError, Unverified):
        return None


def _store(path: Path, receipt: Receipt) -> None:
    """Whole or not at all, and for its owner alone."""
    target = path.resolve()
    try:
        handle, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        with open(handle, "wb") as file:
            file.write(written(receipt))
            file.flush()
            os.fsync(handle)
        os.replace(draft, target)
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}.") from None
