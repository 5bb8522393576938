"""Searching through the call that the console and the command line use, on both stores."""

import asyncio
from itertools import product

import pytest

from isthmus.adapters.store.retention import prune
from isthmus.adapters.store.search import documents, finder, indexer
from isthmus.gateway.clock import FOR_EVER, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.parts import Data, File
from isthmus.wiring import maintenance
from tests.support.agents import KEY
from tests.support.conversations import cast, models, talk
from tests.support.core import ADMIN, ALICE, core, until
from tests.support.homes import claude_card, python_card
from tests.support.replicas import rows

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

BOB = Caller("bob")
CARDS = {name: python_card(name) for name in ("echo", "asker", "waiter", "failer")}


async def search(gateway, words, viewer=ALICE, **more):
    return [task.id for task in (await gateway.gateway.oversight.runs(viewer, Query(search=words, **more)))[0]]


async def test_a_run_is_found_by_all_of_the_words_in_any_of_its_parts(tmp_path):
    said = {
        "zebra crossing": ["A Zebra, at the CROSSING."],
        "resume": ["Mon résumé"],
        "发票": ["请查询北京的发票号码"],
        "京": ["東京タワー"],
        "서울": ["서울에서 만나요"],
        "กรุงเทพ": ["ฉันทำงานที่กรุงเทพมหานคร"],
        "sku okapi 98765432109876543210 12.5": [Data({"a": [{"sku": "Okapi", "n": 98765432109876543210}, 12.5]})],
        "minutes quorum": [File("minutes.txt", "No quorum.".encode("utf-16")), File("x.bin", b"\xff\x00")],
        "INV-2024-0042": ["Pay inv-2024-0042"],
    }
    async with core(tmp_path, CARDS) as gateway:
        ids = {words: (await gateway.run("echo", *parts)).task.id for words, parts in said.items()}
        for words, task_id in ids.items():
            assert await search(gateway, words) == [task_id, *([ids["发票"]] if words == "京" else [])]
            assert await search(gateway, f" {task_id} ") == [task_id]
        assert await search(gateway, "zebra okapi") == []
        assert len(await search(gateway, " ")) == len(said)
        failed = await gateway.run("failer")
        assert await search(gateway, "hello printer") == [failed.task.id]


async def test_what_is_typed_is_never_syntax(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        done = await gateway.run("echo", "zebra")
        await gateway.run("echo", "okapi")
        for typed in (
            '"zebra',
            "zebra*",
            "-zebra",
            "!zebra",
            "(zebra",
            "'zebra'; --",
            "zebra\\",
            "zebra\0",
            "^zebra:*",
        ):
            assert await search(gateway, typed) == [done.task.id], typed
        many = " ".join(f"word{number}" for number in range(5000))
        for typed in (
            "zebra OR okapi",
            "zebra | okapi",
            "zeb*",
            "NEAR(zebra)",
            "terms:zebra",
            "%",
            '"',
            "\ud800",
            many,
        ):
            assert await search(gateway, typed) == await search(gateway, typed, ADMIN) == [], typed


async def test_a_run_is_found_while_it_works_or_waits_and_by_what_is_said_later(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        working = await gateway.start("waiter", str(tmp_path / "gate"))
        asked = await gateway.run("asker", "zebra")
        assert await search(gateway, "gate") == [working.task.id]
        assert await search(gateway, "zebra name") == [asked.task.id]
        assert await search(gateway, "ada") == await search(gateway, "released") == []
        (tmp_path / "gate").touch()
        await gateway.settled(working)
        await gateway.reply(asked, "Ada")
        assert await search(gateway, "zebra ada") == [asked.task.id]
        assert await search(gateway, "released") == [working.task.id]


async def test_only_an_overseer_finds_the_runs_of_others_and_what_was_held_back(tmp_path, model):
    cast(model, ann=["Buy okapis."], bob=["Fine."])
    cards = {**models(model, "ann", "bob"), "signed": talk("ann", "bob", max_turns=2, sign_off=True)}
    async with core(tmp_path, cards) as gateway:
        held = await gateway.run("signed", "zebra")
        for viewer in (ADMIN, Caller("eve", role="auditor")):
            assert await search(gateway, "zebra okapis", viewer) == [held.task.id]
        assert await search(gateway, "zebra") == [held.task.id]
        for viewer in (BOB, Caller("fay", role="finance"), Caller("alice", agents=("ann",))):
            assert await search(gateway, "zebra", viewer) == await search(gateway, held.task.id, viewer) == []
        for typed in ("okapis", "_okapis"):
            assert await search(gateway, typed) == await search(gateway, typed, search_steps=True) == []
        [step, _] = await gateway.children(held)
        assert await search(gateway, step.id) == []
        await gateway.decide(held)
        assert await search(gateway, "okapis") == [held.task.id]


async def test_no_run_is_found_by_a_secret_even_one_that_became_known_later(tmp_path, model, monkeypatch):
    async with core(tmp_path, CARDS) as gateway:
        done = await gateway.run("failer", f"zebra {KEY} horse-battery9 ghp_", "Zq9" * 12, Data({"key": KEY}))
        assert await search(gateway, "battery9") == [done.task.id]
        for typed in (KEY, KEY.rpartition("-")[2], "Zq9" * 12):
            assert await search(gateway, typed, ADMIN) == []
    monkeypatch.setenv("TEST_MODEL_KEY", "horse-battery9")
    async with core(tmp_path, {"model": claude_card(model)}) as gateway:
        assert await search(gateway, "battery9", ADMIN) == await search(gateway, "horse-battery9") == []
        assert await search(gateway, "zebra") == [done.task.id]


@pytest.mark.parametrize(("few", "recent"), [(1000, 500), (1, 500), (1, 3)], ids=["few", "recent", "many"])
async def test_filters_and_pages_give_the_same_however_many_hits_there_are(tmp_path, monkeypatch, few, recent):
    monkeypatch.setattr(finder, "FEW", few)
    monkeypatch.setattr(finder, "RECENT", recent)
    async with core(tmp_path, CARDS) as gateway:
        starts = list(product(("echo", "asker"), (ALICE, BOB), ("zebra", "okapi", "zebra", "zebra")))
        ran = [((await gateway.run(card, word, caller=who)).task, word) for card, who, word in starts]
        hits = sorted((task for task, word in ran if word == "zebra"), key=lambda task: (task.updated_at, task.id))
        for caller, card, until_at in product((None, "bob"), (None, "echo"), (None, hits[4].updated_at, FOR_EVER)):
            expected = [
                task.id
                for task in reversed(hits)
                if caller in (None, task.caller.name) and card in (None, task.agent)
                if until_at is None or task.updated_at < until_at
            ]
            found, before = [], None
            while before or not found:
                query = Query(search="zebra", caller=caller, card=card, changed_before=until_at, before=before, limit=2)
                page, before = await gateway.gateway.oversight.runs(ADMIN, query)
                found += [task.id for task in page] or ["none"]
            assert found == (expected or ["none"])
        assert await gateway.tasks.count(ALICE, Query(search="zebra")) == 6


async def test_of_a_large_run_the_short_texts_and_both_ends_are_indexed(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MOST_CHARACTERS", 100_000)
    monkeypatch.setattr(documents, "MOST_BYTES", 60_000)
    async with core(tmp_path, CARDS) as gateway:
        large = " ".join(f"w{number}" for number in range(50_000))
        done = await gateway.run("echo", File("large.txt", large.encode()), "zebra")
        assert await search(gateway, "zebra w0 w49999") == [done.task.id]
        [(size,)] = await gateway.parts.database.rows("SELECT length(terms) FROM search_terms")
        assert size < 61_000


async def test_replicas_index_in_the_background_and_retention_leaves_no_term(tmp_path, store, monkeypatch):
    monkeypatch.setattr(maintenance, "INDEX_EVERY", 0.01)
    monkeypatch.setattr(indexer, "RUNS", 3)
    async with core(tmp_path, CARDS) as one, core(tmp_path) as other:
        await asyncio.gather(*(each.run("echo", "zebra") for each in [one, other] * 10))
        await until(lambda: not rows(tmp_path, store, "SELECT 1 FROM search_queue"))
        assert rows(tmp_path, store, "SELECT count(*) FROM search_terms WHERE terms LIKE '%zebra'") == [(20,)]
        assert len(await search(other, "zebra")) == 20
        await prune(one.parts.database, now() + 1, now())
        assert await search(other, "zebra") == []
        if store is None:
            assert rows(tmp_path, store, "SELECT rowid FROM search_index('zebra')") == []


async def test_a_damaged_run_does_not_hold_up_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "INDEX_EVERY", 1000)
    async with core(tmp_path, CARDS) as gateway:
        whole, damaged = [(await gateway.run("echo", "zebra")).task.id for _ in range(2)]
        await gateway.parts.database.execute("UPDATE events SET body = $2 WHERE task_id = $1", damaged, b"{")
        assert await search(gateway, "zebra") == [whole]


async def test_a_search_says_so_rather_than_miss_runs_that_are_not_indexed_yet(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "INDEX_EVERY", 1000)
    monkeypatch.setattr(indexer, "RUNS", 2)
    monkeypatch.setattr(indexer, "PATIENCE", 0)
    async with core(tmp_path, CARDS) as gateway:
        for _ in range(3):
            await gateway.run("echo", "zebra")
        with pytest.raises(Unavailable, match="still being built"):
            await search(gateway, "zebra")
        assert len(await search(gateway, "zebra")) == 3
