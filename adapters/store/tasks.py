"""Writing to runs: creating them, their owners' commits, and taking them from their owners.

Every write to a run holds the lock named by its root's id.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from isthmus.adapters.store import ledger
from isthmus.adapters.store.changes import apply, encode_entries, put_keys, put_rows
from isthmus.adapters.store.database import Bulk, Guess, Keyed, NoRoom, Row, Transaction
from isthmus.adapters.store.event_pieces import PIECE, Pieces
from isthmus.adapters.store.logs import FINISHED, decode_task
from isthmus.adapters.store.rates import admit
from isthmus.adapters.store.search.logs import SearchableLogs
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.policy.resolution import Rate
from isthmus.gateway.storage.tasks import Change, Key, Preempted
from isthmus.gateway.tasks.leases import Fenced, Lease, Ownership, RunState
from isthmus.gateway.tasks.parts import Message, new_id
from isthmus.gateway.tasks.task import Task

_encode = msgspec.json.encode
_message = msgspec.json.Decoder(Message).decode

BULKY = 64_000
"""A commit of fewer bytes waits for room on a full disk, since storing its failure would take about as much."""

_STANDING = (
    "SELECT root_id, agent, fence, held_until, owner, due_at, paused, approval_id, attempts, offered_to FROM runs"
)
_KEYS = Keyed("task_keys", "digest", "task_id, expires_at")
_FENCES = Keyed("runs", "root_id", "fence, commits")
_HOLDS = Keyed("holds", "call", "root_id, expires_at")

_NEW_KEYS = "NOT EXISTS (SELECT FROM task_keys WHERE digest = ANY($1::text[]))"
_STILL_OURS = """NOT EXISTS (
    SELECT FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS ours (id, our_fence, our_commits)
    WHERE (SELECT fence = our_fence AND commits = our_commits FROM runs WHERE root_id = ours.id) IS NOT TRUE
)"""

_COUNT_COMMIT = Bulk.of(
    "UPDATE runs SET commits = $2, attempts = attempts * $3 WHERE root_id = $1",
    "UPDATE runs SET commits = ($2::bigint[])[array_position($1::text[], root_id)],"
    " attempts = attempts * ($3::bigint[])[array_position($1::text[], root_id)] WHERE root_id = ANY($1::text[])",
)
_BEGIN_RUN = Bulk.insert(
    "runs (root_id, caller, agent, owner, due_at, listening, fence, commits, paused, attempts)",
    "text text text text bigint bigint bigint bigint bigint bigint",
)


def _unexpired(rows: list[Row]) -> list[str]:
    """The ids in rows of `_KEYS` or `_HOLDS`, oldest first."""
    return sorted(task_id for _, task_id, expires_at in rows if expires_at is None or expires_at > now())


def _standing(row: Row) -> RunState:
    root_id, agent, fence, held_until, owner, due_at, paused, approval_id, attempts, offered_to = row
    ownership = Ownership(
        owner=owner,
        due_at=due_at,
        paused=bool(paused),
        approval_id=approval_id,
        attempts=attempts,
        offered_to=offered_to,
    )
    return RunState(root_id, agent, fence, ownership, held_until)


async def check_fence(transaction: Transaction, lease: Lease) -> int:
    """The number of the owner's last commit. Raises `Fenced`."""
    for _, fence, commits in await transaction.rows(_FENCES.one, lease.root_id):
        if fence == lease.fence:
            return int(commits)
    raise Fenced


class TaskRows(SearchableLogs):
    """The `TaskStore` in the database."""

    async def create(self, root: Task, change: Change, rates: tuple[Rate, ...], listening: bool) -> str:
        ownership = change.ownership
        assert ownership is not None
        bodies, tried = await encode_entries(change), False

        async def work(transaction: Transaction) -> str:
            nonlocal tried
            # An earlier try may have been stored, and only its answer lost.
            if tried and await transaction.rows("SELECT 1 FROM tasks WHERE id = $1", root.id):
                return root.id
            tried = True
            for key in change.keys:
                if found := _unexpired(await transaction.rows(_KEYS.one, key.digest)):
                    return found[0]
            await admit(transaction, root, rates)
            put_rows(transaction, root.id, change, bodies)
            run = (root.id, root.caller.name, root.agent, ownership.owner, ownership.due_at, int(listening))
            transaction.put(_BEGIN_RUN, *run, 1, 0, 0, 0)
            return root.id

        digests, caller = [key.digest for key in change.keys], root.caller.name
        locks = [root.id, *digests, *([f"rate/{caller}"] if rates else [])]
        reads, guess = None, Guess()
        if digests:
            reads, guess = (_KEYS, digests[0]), Guess((), _NEW_KEYS, (digests[0],))
        return await self._database.write(
            work,
            *locks,
            reads=reads,
            guess=None if rates else guess,
            caller=caller,
            size=sum(map(len, bodies)),
            can_wait=True,
        )

    async def commit(self, lease: Lease, number: int, change: Change) -> None:
        whole = await encode_entries(change)
        size, caller = sum(map(len, whole)), next((task.caller.name for task in change.tasks.values()), "")
        locks = [lease.root_id, *([ledger.LEDGER] if change.settled or change.narrowed else [])]

        async def is_due(transaction: Transaction) -> bool:
            return await check_fence(transaction, lease) < number

        async def work(bodies: list[bytes], transaction: Transaction) -> None:
            if not await is_due(transaction):
                return
            if await apply(transaction, lease.root_id, change, bodies) and not change.ownership:
                transaction.put(_COUNT_COMMIT, lease.root_id, number, int(not change.progressed))

        pieces = Pieces(self._database, lease, number, is_due)

        async def write() -> None:
            bodies = await pieces.store(change, whole, caller) if size > PIECE else whole
            reads, left = (_FENCES, lease.root_id), sum(map(len, bodies))
            usual = (lease.root_id, lease.fence, number - 1)
            guess = None if ledger.LEDGER in locks else Guess((usual,), _STILL_OURS, usual)
            await self._database.write(
                partial(work, bodies),
                *locks,
                reads=reads,
                guess=guess,
                caller=caller,
                size=left,
                can_wait=change.can_wait,
            )

        try:
            await write()
        except NoRoom:
            if size < BULKY:
                raise
            await self._write_or_refuse(lease, write, pieces, size)

    async def _write_or_refuse(
        self, lease: Lease, write: Callable[[], Awaitable[None]], pieces: Pieces, size: int
    ) -> None:
        """A disk that takes nothing is waited for. One that takes a small write, and still not this one, is not."""
        sql = "UPDATE runs SET due_at = due_at + 1 WHERE root_id = $1"
        await self._database.execute(sql, lease.root_id, lock=lease.root_id)
        with suppress(NoRoom):
            return await write()
        with suppress(NoRoom):
            await pieces.discard()
        text = f"Its work could not be stored: the disk of the gateway's database has no room for {size / 1e6:.1f} MB."
        raise Stopped("error", text)

    async def preempt(self, root_id: str, decide: Callable[[Preempted], bool]) -> Preempted | None:
        async def work(transaction: Transaction) -> Preempted | None:
            if not (found := await transaction.rows(f"{_STANDING} WHERE root_id = $1", root_id)):
                return None
            [(root,)] = await transaction.rows("SELECT body FROM tasks WHERE id = $1", root_id)
            rows = await transaction.rows(
                f"SELECT body FROM tasks WHERE root_id = $1 AND state NOT IN ({FINISHED})", root_id
            )
            children = {task.id: task for task in (decode_task(row[0]) for row in rows)}
            preempted = Preempted(_standing(found[0]), decode_task(root), children, Change())
            for charge in await ledger.open_charges(transaction, root_id):
                preempted.forfeit(replace(charge, presumed=True))
            if not decide(preempted):
                return None
            await apply(
                transaction, root_id, preempted.change, [_encode(entry.event) for _, entry in preempted.change.entries]
            )
            return preempted

        return await self._database.write(work, root_id, ledger.LEDGER)

    async def renew(self, leases: list[Lease], until: int) -> None:
        async def work(transaction: Transaction) -> None:
            for lease in leases:
                transaction.put(
                    "UPDATE runs SET due_at = $3 WHERE root_id = $1 AND fence = $2 AND due_at < $3",
                    *(lease.root_id, lease.fence, until),
                )

        await self._database.write(work, *(lease.root_id for lease in leases))

    async def leases_of(self, owner: str) -> list[Lease]:
        rows = await self._database.rows("SELECT root_id, fence FROM runs WHERE owner = $1", owner)
        return [Lease(*row) for row in rows]

    async def run_states(self, root_ids: list[str]) -> dict[str, RunState]:
        rows = await self._database.rows(f"{_STANDING} WHERE root_id = ANY($1)", root_ids)
        return {row[0]: _standing(row) for row in rows}

    async def due(self, at: int) -> list[RunState]:
        sql = f"{_STANDING} WHERE due_at <= $1 UNION ALL {_STANDING} WHERE held_until <= $1 AND due_at > $1"
        return [_standing(row) for row in await self._database.rows(sql, at)]

    async def count_waiting(self, caller: str) -> int:
        return int(
            (await self._database.rows("SELECT count(*) FROM runs WHERE caller = $1 AND paused = 1", caller))[0][0]
        )

    async def hold(self, root_id: str, call: str, until: int) -> None:
        async def work(transaction: Transaction) -> None:
            transaction.put("INSERT INTO holds VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", call, root_id, until)
            transaction.put("UPDATE runs SET held_until = $2 WHERE root_id = $1", root_id, until)

        await self._database.write(work, root_id)

    async def pick_up(self, call: str) -> str | None:
        for root_id in _unexpired(await self._database.keyed(_HOLDS, call)):

            async def work(transaction: Transaction, root_id: str = root_id) -> bool:
                if root_id not in _unexpired(await transaction.rows(_HOLDS.one, call)):
                    return False
                transaction.put("DELETE FROM holds WHERE call = $1 AND root_id = $2", call, root_id)
                transaction.put("UPDATE runs SET held_until = NULL WHERE root_id = $1", root_id)
                return True

            if await self._database.write(work, root_id):
                return root_id
        return None

    async def interject(self, root_id: str, message: Message, keys: list[Key]) -> bool:
        async def work(transaction: Transaction) -> bool:
            if keys and _unexpired(await transaction.rows(_KEYS.one, keys[0].digest)):
                return True
            if not await transaction.rows(
                "SELECT 1 FROM runs WHERE root_id = $1 AND listening = 1 AND paused = 0", root_id
            ):
                return False
            transaction.put("INSERT INTO inbox VALUES ($1, $2, $3)", root_id, new_id(), _encode(message))
            put_keys(transaction, root_id, keys)
            return True

        return await self._database.write(work, root_id)

    async def inbox(self, lease: Lease, close: bool) -> list[tuple[str, Message]]:
        sql = "SELECT id, body FROM inbox WHERE root_id = $1 ORDER BY id"

        async def read_or_close(transaction: Transaction) -> list[Row]:
            await check_fence(transaction, lease)
            if not (rows := await transaction.rows(sql, lease.root_id)):
                transaction.put("UPDATE runs SET listening = 0 WHERE root_id = $1", lease.root_id)
            return rows

        database = self._database
        rows = await (database.write(read_or_close, lease.root_id) if close else database.rows(sql, lease.root_id))
        return [(inbox_id, _message(body)) for inbox_id, body in rows]

    async def look_up(self, digest: str) -> str | None:
        return next(iter(_unexpired(await self._database.keyed(_KEYS, digest))), None)

    async def keep_card(self, digest: str, card: bytes) -> None:
        sql = "INSERT INTO cards VALUES ($1, $2, $3) ON CONFLICT (digest) DO UPDATE SET used_at = excluded.used_at"
        await self._database.execute(sql, digest, card, now(), lock=digest)

    async def card(self, digest: str) -> bytes | None:
        rows = await self._database.rows("SELECT body FROM cards WHERE digest = $1", digest)
        return rows[0][0] if rows else None

    async def forget_expired(self, at: int) -> None:
        async def work(transaction: Transaction) -> None:
            transaction.put("DELETE FROM task_keys WHERE expires_at <= $1", at)
            transaction.put("DELETE FROM holds WHERE expires_at <= $1", at)
            transaction.put("DELETE FROM sealed WHERE expires_at <= $1", at)
            transaction.put("DELETE FROM model_calls WHERE expires_at <= $1", at - MINUTE)
            transaction.put("DELETE FROM requests WHERE at <= $1", at - MINUTE)

        await self._database.write(work, "tidy")

    def on_change(self, callback: Callable[[], None]) -> None:
        self._database.on_change(callback)
