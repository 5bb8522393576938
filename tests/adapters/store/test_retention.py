import pytest

from isthmus.adapters.store import retention
from isthmus.adapters.store.retention import prune
from isthmus.adapters.store.schema import tables
from isthmus.adapters.store.webhooks import WebhookRows
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import UnknownTask
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.storage.webhooks import Webhook
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import python_card
from tests.support.replicas import rows

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

CARDS = {name: python_card(name, price_per_call_usd=0.01) for name in ("echo", "asker", "waiter")}
CARDS |= {f"via-{name}": python_card("delegator", tools=[name], options={"to": name}) for name in ("echo", "asker")}


def budget(usd):
    return {"budgets": [{"per": "caller", "period": "month", "max_cost_usd": usd}]}


async def filled(database):
    """The tables that have rows, less those that no run has a part in."""
    names = tables() - {"audit", "audit_ends", "facts"}
    return {name for name in names if await database.rows(f"SELECT 1 FROM {name} LIMIT 1")}


async def test_nothing_is_left_of_a_run_that_is_old_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "ROWS", 2)
    async with core(tmp_path, CARDS, {"default": budget(1)}) as gateway:
        database = gateway.parts.database
        for number in range(5):
            done = await gateway.run("via-echo", alias=f"mine-{number}", deduplicate=True)
        await gateway.tasks.hold(done.task, "a call")
        await WebhookRows(database).put(Webhook(done.task.id, "hook", "lane", b"", done.task.seq, 0))
        await database.execute("INSERT INTO inbox VALUES ($1, 'unread', $2)", done.task.id, b"{}")
        everything = {"tasks", "events", "task_keys", "holds", "webhooks", "inbox", "charges", "accounts", "cards"}
        await gateway.gateway.oversight.runs(ALICE, Query(search="hello"))
        everything.add("search_terms")
        assert await filled(database) == everything
        await prune(database, now() - DAY, now())
        assert await filled(database) == everything
        await prune(database, now() + 40 * DAY, now() + 41 * DAY)
        assert await filled(database) == set()


async def test_live_runs_keep_their_children_cards_and_charges_however_old(tmp_path):
    async with core(tmp_path, CARDS, {"default": budget(1)}) as gateway:
        asked = await gateway.run("via-asker")
        working = await gateway.start("waiter", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        gone = await gateway.run("echo")
        await prune(gateway.parts.database, now() + 400 * DAY, now() + 401 * DAY)
        with pytest.raises(UnknownTask):
            await gateway.tasks.get(ALICE, gone.task.id)
        assert await gateway.parts.database.rows("SELECT agent FROM charges ORDER BY agent") == [
            ("asker",),
            ("waiter",),
        ]
    (tmp_path / "go").touch()
    async with core(tmp_path) as restarted:
        assert (await restarted.reply(asked, "Ada")).text == "asker said: Hello, Ada."
        assert (await restarted.settled(working)).text == "released"


@pytest.mark.parametrize("before", [{"default": budget(0.025)}, {}], ids=["kept", "added later"])
async def test_a_budget_still_counts_the_runs_that_have_been_pruned(tmp_path, before):
    async with core(tmp_path, CARDS, before) as gateway:
        for _ in range(2):
            await gateway.run("echo")
        await prune(gateway.parts.database, now() + 1, now())
        assert "tasks" not in await filled(gateway.parts.database)
    async with core(tmp_path, CARDS, {"default": budget(0.025)}) as gateway:
        assert outcome(await gateway.run("echo")) == ("rejected", "budget")


async def test_a_running_gateway_prunes_by_its_setting(tmp_path, store):
    async with core(tmp_path, CARDS, settings={"retention_days": 0.000001}) as gateway:
        await gateway.run("echo")
        await until(lambda: not rows(tmp_path, store, "SELECT 1 FROM tasks"))
