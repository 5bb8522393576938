"""Charges and budget accounts. Every write here holds the lock `LEDGER`."""

from __future__ import annotations

from collections import Counter

import msgspec
from msgspec.structs import replace

from isthmus.adapters.store.accounts import AccountRow, accounts_counting
from isthmus.adapters.store.database import Database, Row, Transaction
from isthmus.gateway.policy.ledger import Account, Allotment, Balance, Charge, Payer, allot
from isthmus.gateway.policy.resolution import Budget
from isthmus.gateway.tasks.leases import Fenced, Lease

LEDGER = "ledger"
CHARGES = (
    "SELECT id, at, payer, tasks, model, amount, input_tokens, output_tokens, state, transaction_hash FROM charges"
)

_encode = msgspec.json.encode
decode_payer = msgspec.json.Decoder(Payer).decode
_ids = msgspec.json.Decoder(tuple[str, ...]).decode


def charge_of(row: Row) -> Charge:
    """From a row of `CHARGES`."""
    charge_id, at, payer, tasks, model, amount, input_tokens, output_tokens, state, transaction_hash = row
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
        transaction=transaction_hash,
    )


async def open_charges(transaction: Transaction, root_id: str) -> list[Charge]:
    return list(map(charge_of, await transaction.rows(f"{CHARGES} WHERE root_id = $1 AND state = 'reserved'", root_id)))


async def settle(transaction: Transaction, root_id: str, charges: list[Charge], narrowed: list[Charge]) -> None:
    """A charge that is not open was never reserved, or has been settled: either way its amount stands."""
    reserved = {charge.id: charge.amount for charge in await open_charges(transaction, root_id)}
    closing = {charge.id for charge in charges}
    for charge in narrowed:
        if charge.id in reserved and charge.id not in closing:
            freed, reserved[charge.id] = reserved[charge.id] - charge.amount, charge.amount
            for row in await accounts_counting(transaction, charge):
                row.reserve(transaction, -freed)
            transaction.put(
                "UPDATE charges SET amount = $2, input_tokens = $3, output_tokens = $4 WHERE id = $1",
                *(charge.id, charge.amount, charge.input_tokens, charge.output_tokens),
            )
    # A transaction does not read what it has put, so each account is followed here from one charge to the next.
    accounts: dict[str, AccountRow] = {}
    for charge in charges:
        if charge.transaction:
            transaction.put("UPDATE charges SET transaction_hash = $2 WHERE id = $1", charge.id, charge.transaction)
        if charge.id not in reserved:
            continue
        for row in await accounts_counting(transaction, charge):
            accounts.setdefault(row.key, row).settle(transaction, root_id, charge, reserved[charge.id])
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

    async def reserve(
        self, lease: Lease, charge: Charge, least: int, budgets: list[tuple[Budget, Account]]
    ) -> Allotment:
        async def work(transaction: Transaction) -> Allotment:
            if not await transaction.rows(
                "SELECT 1 FROM runs WHERE root_id = $1 AND fence = $2", lease.root_id, lease.fence
            ):
                raise Fenced
            rows = {row.account: row for row in await accounts_counting(transaction, charge)}
            for _, account in budgets:
                if account not in rows:
                    rows[account] = await self._open(transaction, account)
            balances = [(budget.limit, rows[account].balance) for budget, account in budgets]
            if stored := await transaction.rows("SELECT amount FROM charges WHERE id = $1", charge.id):
                return _again(charge, stored[0][0], [limit - balance.spent for limit, balance in balances])
            allotment = allot(least, charge.amount, balances)
            if allotment.amount is not None:
                _put(transaction, lease, replace(charge, amount=allotment.amount))
                for row in rows.values():
                    row.reserve(transaction, allotment.amount)
                    row.warn_for(transaction, [budget for budget, account in budgets if account == row.account])
            return allotment

        return await self._database.write(work, lease.root_id, LEDGER)

    async def _open(self, transaction: Transaction, account: Account) -> AccountRow:
        """A budget that is added in mid-period starts from what has been spent so far."""
        sql, arguments = _tally(account)
        row = AccountRow(account.key, account, _balance(account, await transaction.rows(sql, *arguments)), [])
        row.insert(transaction)
        return row

    async def balance(self, account: Account) -> Balance:
        if rows := await self._database.rows("SELECT spent, reserved FROM accounts WHERE key = $1", account.key):
            return Balance(*rows[0])
        sql, arguments = _tally(account)
        return _balance(account, await self._database.scan(sql, *arguments))


def _again(charge: Charge, amount: int, left: list[int]) -> Allotment:
    """The answer to a reservation that was stored although its asker never heard so."""
    return Allotment(amount, left.index(min(left)) if amount < charge.amount else None, amount)


def _put(transaction: Transaction, lease: Lease, charge: Charge) -> None:
    payer = charge.payer
    transaction.put(
        "INSERT INTO charges VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 'reserved', NULL)",
        *(charge.id, lease.root_id, charge.at, payer.caller, payer.path[-1], charge.model),
        *(_encode(payer), _encode(charge.tasks), charge.amount, charge.input_tokens, charge.output_tokens),
    )
