"""Charges and budget accounts. Every write here holds the lock `LEDGER`."""

from __future__ import annotations

from collections import Counter

import msgspec
from msgspec.structs import replace

from isthmus.adapters.store.database import Database, Row, Transaction
from isthmus.gateway.policy.ledger import Account, Allotment, Balance, Charge, Payer, allot
from isthmus.gateway.tasks.leases import Fenced, Lease

LEDGER = "ledger"
CHARGES = "SELECT id, at, payer, tasks, model, amount, input_tokens, output_tokens, state FROM charges"

_encode = msgspec.json.encode
decode_payer = msgspec.json.Decoder(Payer).decode
_account = msgspec.json.Decoder(Account).decode
_ids = msgspec.json.Decoder(tuple[str, ...]).decode


async def _accounts_counting(transaction: Transaction, charge: Charge) -> list[str]:
    """Every account that exists is kept up, also one whose policy is out of the home for a while."""
    rows = await transaction.rows(
        "SELECT key, body FROM accounts WHERE subject = ANY($1) AND ends_at > $2", charge.payer.subjects, charge.at
    )
    accounts = ((key, _account(body)) for key, body in rows)
    return [key for key, account in accounts if account.starts_at <= charge.at and account.counts(charge.payer)]


def charge_of(row: Row) -> Charge:
    """From a row of `CHARGES`."""
    charge_id, at, payer, tasks, model, amount, input_tokens, output_tokens, state = row
    return Charge(
        id=charge_id,
        at=at,
        payer=decode_payer(payer),
        tasks=_ids(tasks),
        model=model,
        amount=amount,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        presumed=state == "presumed",
    )


async def open_charges(transaction: Transaction, root_id: str) -> list[Charge]:
    return list(map(charge_of, await transaction.rows(f"{CHARGES} WHERE root_id = $1 AND state = 'reserved'", root_id)))


async def settle(transaction: Transaction, root_id: str, charges: list[Charge], narrowed: list[Charge]) -> None:
    """A charge that is not open was never reserved, or has been settled: either way there is nothing to do."""
    reserved = {charge.id: charge.amount for charge in await open_charges(transaction, root_id)}
    closing = {charge.id for charge in charges}
    for charge in narrowed:
        if charge.id in reserved and charge.id not in closing:
            freed, reserved[charge.id] = reserved[charge.id] - charge.amount, charge.amount
            for key in await _accounts_counting(transaction, charge):
                transaction.put("UPDATE accounts SET reserved = reserved - $2 WHERE key = $1", key, freed)
            transaction.put(
                "UPDATE charges SET amount = $2, input_tokens = $3, output_tokens = $4 WHERE id = $1",
                *(charge.id, charge.amount, charge.input_tokens, charge.output_tokens),
            )
    for charge in charges:
        if charge.id not in reserved:
            continue
        for key in await _accounts_counting(transaction, charge):
            transaction.put(
                "UPDATE accounts SET spent = spent + $2, reserved = reserved - $3 WHERE key = $1",
                *(key, charge.amount, reserved[charge.id]),
            )
        if charge.amount or charge.input_tokens or charge.output_tokens:
            transaction.put(
                "UPDATE charges SET amount = $2, input_tokens = $3, output_tokens = $4, state = $5 WHERE id = $1",
                *(charge.id, charge.amount, charge.input_tokens, charge.output_tokens),
                "presumed" if charge.presumed else "settled",
            )
        else:
            transaction.put("DELETE FROM charges WHERE id = $1", charge.id)


def _tally(account: Account) -> tuple[str, list[object]]:
    per, _, name = account.subject.partition(":")
    return (
        "SELECT payer, state, CAST(sum(amount) AS BIGINT) FROM charges WHERE at >= $1 AND at < $2"
        f"{' AND caller = $3' if per == 'caller' else ''} GROUP BY payer, state",
        [account.starts_at, account.ends_at, *([name] if per == "caller" else [])],
    )


def _balance(account: Account, tally: list[Row]) -> Balance:
    totals: Counter[bool] = Counter()
    for payer, state, amount in tally:
        if account.counts(decode_payer(payer)):
            totals[state == "reserved"] += amount
    return Balance(spent=totals[False], reserved=totals[True])


class LedgerRows:
    """The `Ledger` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def reserve(self, lease: Lease, charge: Charge, least: int, budgets: list[tuple[int, Account]]) -> Allotment:
        async def work(transaction: Transaction) -> Allotment:
            if not await transaction.rows(
                "SELECT 1 FROM runs WHERE root_id = $1 AND fence = $2", lease.root_id, lease.fence
            ):
                raise Fenced
            balances = {account: await self._open(transaction, account) for account in {each for _, each in budgets}}
            if stored := await transaction.rows("SELECT amount FROM charges WHERE id = $1", charge.id):
                return _again(charge, stored[0][0], [limit - balances[each].spent for limit, each in budgets])
            allotment = allot(least, charge.amount, [(limit, balances[account]) for limit, account in budgets])
            if allotment.amount is not None:
                keys = {*await _accounts_counting(transaction, charge), *(account.key for account in balances)}
                _put(transaction, lease, replace(charge, amount=allotment.amount), keys)
            return allotment

        return await self._database.write(work, lease.root_id, LEDGER)

    async def _open(self, transaction: Transaction, account: Account) -> Balance:
        """A budget that is added in mid-period starts from what has been spent so far."""
        if rows := await transaction.rows("SELECT spent, reserved FROM accounts WHERE key = $1", account.key):
            return Balance(*rows[0])
        sql, arguments = _tally(account)
        balance = _balance(account, await transaction.rows(sql, *arguments))
        transaction.put(
            "INSERT INTO accounts VALUES ($1, $2, $3, $4, $5, $6)",
            *(account.key, account.subject, account.ends_at, _encode(account), balance.spent, balance.reserved),
        )
        return balance

    async def balance(self, account: Account) -> Balance:
        if rows := await self._database.rows("SELECT spent, reserved FROM accounts WHERE key = $1", account.key):
            return Balance(*rows[0])
        sql, arguments = _tally(account)
        return _balance(account, await self._database.scan(sql, *arguments))


def _again(charge: Charge, amount: int, left: list[int]) -> Allotment:
    """The answer to a reservation that was stored although its asker never heard so."""
    return Allotment(amount, left.index(min(left)) if amount < charge.amount else None, amount)


def _put(transaction: Transaction, lease: Lease, charge: Charge, accounts: set[str]) -> None:
    payer = charge.payer
    transaction.put(
        "INSERT INTO charges VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 'reserved')",
        *(charge.id, lease.root_id, charge.at, payer.caller, payer.path[-1], charge.model),
        *(_encode(payer), _encode(charge.tasks), charge.amount, charge.input_tokens, charge.output_tokens),
    )
    for key in accounts:
        transaction.put("UPDATE accounts SET reserved = reserved + $2 WHERE key = $1", key, charge.amount)
