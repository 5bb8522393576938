"""Reading the ledger for reports."""

from isthmus.adapters.store.database import Database, Row
from isthmus.adapters.store.ledger import CHARGES, charge_of, decode_payer
from isthmus.gateway.clock import DAY, iso
from isthmus.gateway.policy.ledger import Balance, Charge, Payer
from isthmus.gateway.policy.spend import Spend


def _sum(column: str) -> str:
    return f"CAST(sum({column}) AS BIGINT)"


class SpendRows:
    """The `SpendReports` from the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def spend(self, caller: str | None, since: int, until: int) -> list[Spend]:
        period = f"at >= $1 AND at < $2{'' if caller is None else ' AND caller = $3'}"
        arguments = (since, until, *([] if caller is None else [caller]))
        presumed = "CASE WHEN state = 'presumed' THEN amount ELSE 0 END"
        charged = await self._database.scan(
            f"SELECT at / {DAY}, caller, agent, model, count(*), {_sum('amount')}, {_sum('input_tokens')},"
            f" {_sum('output_tokens')}, {_sum(presumed)} FROM charges WHERE {period} AND state <> 'reserved'"
            " GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
            *arguments,
        )
        unseen = await self._database.scan(
            f"SELECT DISTINCT at / {DAY}, caller, agent FROM unmetered WHERE {period} ORDER BY 1, 2, 3", *arguments
        )
        rows: list[Row] = [*charged, *((*row, "", 0, 0, 0, 0, 0, True) for row in unseen)]
        return [Spend(iso(day * DAY)[:10], *rest) for day, *rest in rows]

    async def charges(self, root_id: str, caller: str, since: int, until: int) -> list[Charge]:
        rows = await self._database.scan(
            f"{CHARGES} WHERE caller = $2 AND at >= $3 AND at <= $4 AND root_id = $1 AND state <> 'reserved'"
            " ORDER BY at, id",
            *(root_id, caller, since, until),
        )
        return list(map(charge_of, rows))

    async def balances(self, since: int) -> dict[Payer, Balance]:
        reserved = "CASE WHEN state = 'reserved' THEN amount ELSE 0 END"
        rows = await self._database.scan(
            f"SELECT payer, {_sum('amount')}, {_sum(reserved)} FROM charges WHERE at >= $1 GROUP BY payer", since
        )
        return {decode_payer(payer): Balance(total - held, held) for payer, total, held in rows}
