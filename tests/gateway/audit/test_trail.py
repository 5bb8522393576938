import csv
import hashlib
import io
import json

import msgspec
import pytest

from isthmus.adapters.store import audit
from isthmus.adapters.store.audit import AuditRows
from isthmus.gateway.audit.chain import START, Broken, Link, Sealed
from isthmus.gateway.audit.export import csv_line, json_line
from isthmus.gateway.audit.records import Record
from isthmus.gateway.errors import UnknownAgent
from tests.support.core import core
from tests.support.homes import claude_card, python_card
from tests.support.model_server import Use

pytestmark = pytest.mark.anyio


@pytest.fixture
async def trail(database, monkeypatch):
    """Ten sealed records, a second apart."""
    monkeypatch.setattr(audit, "BATCH", 4)
    trail = AuditRows(database)
    await trail.append([Record("refused", f"caller-{n}", at=n * 1000) for n in range(1, 11)])
    await trail.seal()
    return trail


async def prune(trail, before):
    while await trail.prune(before):
        pass


async def test_a_run_leaves_who_what_under_which_versions_each_decision_and_each_cost(tmp_path, store, model):
    model.script(Use(("trade", {"message": "a private matter"})))
    cards = {"bot": claude_card(model, tools=["trade"], owner="desk"), "trade": python_card("echo")}
    async with core(
        tmp_path, cards, {"hold": {"match": {"agents": ["trade"]}, "approval": {"when": "always"}}}
    ) as gateway:
        await gateway.decide(await gateway.run("bot", via="test"))
        with pytest.raises(UnknownAgent):
            await gateway.run("nobody")
        await gateway.gateway.services.finish_background(10)
        trail, catalog = AuditRows(gateway.parts.database), gateway.gateway.catalog
        await trail.seal()
        lines = [json_line(sealed) async for sealed in trail.sealed()]
    records = [json.loads(line)["record"] for line in lines]
    assert [(record["kind"], record["agent"]) for record in records] == [
        ("started", "bot"),
        ("charged", "bot"),
        ("started", "trade"),
        ("paused", "trade"),
        ("decided", "bot"),
        ("ended", "trade"),
        ("charged", "bot"),
        ("ended", "bot"),
        ("refused", "nobody"),
    ]
    assert {record["caller"] for record in records} == {"alice"}
    assert records[0]["detail"] == {"owner": "desk", "card": catalog.cards["bot"].digest, "policies": [], "via": "test"}
    assert records[2]["detail"]["policies"] == [f"hold@{catalog.policies[0].digest}"]
    assert (records[4]["detail"]["by"], records[4]["detail"]["approved"]) == ("root", True)
    assert records[1]["detail"]["cost"] + records[6]["detail"]["cost"] == records[7]["detail"]["cost"] == model.bill
    assert b"private matter" not in b"".join(lines)

    previous = "0" * 64
    for line in lines:
        previous = hashlib.sha256(previous.encode() + line[line.index(b'"record":') + 9 : -2]).hexdigest()
        assert json.loads(line)["hash"] == previous


FORGED = msgspec.json.encode(Record("refused", "somebody else", at=7000))


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize(
    ("statements", "says"),
    [
        ([("UPDATE audit SET body = $1 WHERE position = 7", FORGED)], "Record 7 has been edited"),
        ([("UPDATE audit SET at = 1 WHERE position = 7",)], "time of record 7"),
        ([("DELETE FROM audit WHERE position = 7",)], "Record 7 is missing"),
        (
            [("UPDATE audit SET position = 15 - position WHERE position IN (7, 8)",)],
            "Record 7 has been edited, or moved",
        ),
        ([("DELETE FROM audit WHERE position >= 10",)], "ends at record 9"),
        ([("DELETE FROM audit WHERE position <= 6",)], "is missing"),
        ([("DELETE FROM audit",), ("DELETE FROM audit_ends WHERE name = 'tail'",)], "ends at record 0"),
        (
            [
                ("DELETE FROM audit_ends WHERE name = 'tail'",),
                ("INSERT INTO audit_ends SELECT 'tail', position, hash FROM audit WHERE position = 6",),
                ("DELETE FROM audit WHERE position <= 6",),
            ],
            "no record says that they were pruned",
        ),
    ],
)
async def test_tampering_is_found_also_after_pruning(database, trail, pruned, statements, says):
    if pruned:
        await prune(trail, before=5500)
    assert (await trail.verify()).count == (7 if pruned else 10)
    for statement in statements:
        await database.execute(*statement)
    with pytest.raises(Broken, match=says):
        await trail.verify()


async def test_pruning_does_not_destroy_the_evidence(database, trail):
    await database.execute("UPDATE audit SET body = $1 WHERE position = 7", FORGED)
    await prune(trail, before=99_000)
    with pytest.raises(Broken, match="Record 7 has been edited"):
        await trail.verify()


async def test_a_lodged_head_shows_a_chain_that_was_rewritten_whole(database, trail):
    lodged = Link.parse(str((await trail.verify()).head))
    await trail.append([Record("refused", at=11_000)])
    await trail.seal()
    assert (await trail.verify(lodged)).head.position == 11

    await database.execute("UPDATE audit SET body = $1 WHERE position = 7", FORGED)
    await database.execute("UPDATE audit SET position = NULL, hash = NULL")
    await database.execute("DELETE FROM audit_ends")
    await trail.seal()
    assert (await trail.verify()).count == 11
    with pytest.raises(Broken, match="not the one whose head was lodged"):
        await trail.verify(lodged)


async def test_a_lodged_head_that_has_been_pruned_is_not_vouched_for(trail):
    lodged = await anext(trail.sealed())
    await prune(trail, before=5500)
    with pytest.raises(Broken, match="pruned and cannot be checked"):
        await trail.verify(lodged.link)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "a;=1", "a\n=1", '"=1'])
def test_no_csv_cell_runs_as_a_formula(text):
    line = csv_line(
        Sealed(START, 0, msgspec.json.encode(Record("refused", text, text, detail={"note": text})))
    ).decode()
    [row] = csv.reader(io.StringIO(line, newline=""))
    assert row[3].replace("'", "") == text
    for delimiter in ",;\t":
        cells = [cell for each in csv.reader(io.StringIO(line, newline=""), delimiter=delimiter) for cell in each]
        assert [cell for cell in cells if cell.lstrip(' \t\r\n"')[:1] in ("=", "+", "-", "@", "＝")] == []
