"""The running totals of budgets, and their warnings. Every write here holds the ledger's lock."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from isthmus.adapters.store.audit import put_records
from isthmus.adapters.store.database import Transaction
from isthmus.gateway.audit.records import Record
from isthmus.gateway.policy.ledger import Account, Balance, Charge, Threshold, thresholds_of
from isthmus.gateway.policy.resolution import Budget

_encode = msgspec.json.encode
_account = msgspec.json.Decoder(Account).decode
_thresholds = msgspec.json.Decoder(list[Threshold]).decode


@dataclass
class AccountRow:
    """One account, as a transaction has read it."""

    key: str
    account: Account
    balance: Balance
    thresholds: list[Threshold]

    def insert(self, transaction: Transaction) -> None:
        account, balance = self.account, self.balance
        transaction.put(
            "INSERT INTO accounts (key, subject, ends_at, body, spent, reserved) VALUES ($1, $2, $3, $4, $5, $6)",
            *(self.key, account.subject, account.ends_at, _encode(account), balance.spent, balance.reserved),
        )

    def reserve(self, transaction: Transaction, amount: int) -> None:
        transaction.put("UPDATE accounts SET reserved = reserved + $2 WHERE key = $1", self.key, amount)

    def warn_for(self, transaction: Transaction, budgets: list[Budget]) -> None:
        """Brings its thresholds up to the policies under which a charge is being reserved."""
        self._keep(transaction, thresholds_of(budgets, self.thresholds))

    def settle(self, transaction: Transaction, root_id: str, charge: Charge, reserved: int) -> None:
        """Counts the charge, and stores with it a warning for each threshold that the account has now passed."""
        sql = "UPDATE accounts SET spent = spent + $2, reserved = reserved - $3 WHERE key = $1"
        transaction.put(sql, self.key, charge.amount, reserved)
        self.balance = Balance(self.balance.spent + charge.amount, self.balance.reserved - reserved)
        due = [each for each in self.thresholds if not each.passed and each.amount <= self.balance.spent]
        if due and charge.amount:
            put_records(transaction, [self._warning(root_id, charge, each) for each in due])
            self._keep(transaction, [replace(each, passed=True) if each in due else each for each in self.thresholds])

    def _warning(self, root_id: str, charge: Charge, threshold: Threshold) -> Record:
        detail = {
            "whose": self.account.whose,
            "period": threshold.period,
            "spent": self.balance.spent,
            "limit": threshold.limit,
            "source": threshold.source,
        }
        return Record("budget_warning", charge.payer.caller, charge.payer.path[-1], charge.tasks[-1], root_id, detail)

    def _keep(self, transaction: Transaction, thresholds: list[Threshold]) -> None:
        if thresholds != self.thresholds:
            self.thresholds = thresholds
            transaction.put("UPDATE accounts SET thresholds = $2 WHERE key = $1", self.key, _encode(thresholds))


async def accounts_counting(transaction: Transaction, charge: Charge) -> list[AccountRow]:
    """Every account that exists is kept up, also one whose policy is out of the home for a while."""
    found = await transaction.rows(
        "SELECT key, body, spent, reserved, thresholds FROM accounts WHERE subject = ANY($1) AND ends_at > $2",
        *(charge.payer.subjects, charge.at),
    )
    rows = (
        AccountRow(key, _account(body), Balance(spent, reserved), _thresholds(thresholds or b"[]"))
        for key, body, spent, reserved, thresholds in found
    )
    return [row for row in rows if row.account.starts_at <= charge.at and row.account.counts(charge.payer)]
