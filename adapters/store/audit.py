"""The audit trail's rows."""

import msgspec

from adapters.store.database import Database, Transaction
from gateway.audit.records import Record


def put_records(transaction: Transaction, records: list[Record]) -> None:
    for record in records:
        transaction.put("INSERT INTO audit (at, body) VALUES ($1, $2)", record.at, msgspec.json.encode(record))


class AuditRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(self, records: list[Record]) -> None:
        async def work(transaction: Transaction) -> None:
            put_records(transaction, records)

        await self._database.write(work)
