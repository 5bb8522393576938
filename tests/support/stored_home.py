"""Homes as each format stored them, so that every later release is tested on what its users have.

    python -m tests.support.stored_home

writes tests/stored_homes/N/ for the current format N. Once a format has been released, never write it again.
"""

import asyncio
import json
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import apsw

from isthmus.adapters.store.schema import VERSION
from tests.support.core import ALICE, core
from tests.support.replicas import rows

FOLDER = Path(__file__).parents[1] / "stored_homes"
ENTRY = "tests.support.agents"
CARDS = {
    "echo": f"kind: python\ndescription: Echoes.\nentry: {ENTRY}:echo\nprice_per_call_usd: 0.01\n",
    "asker": f"kind: python\ndescription: Asks.\nentry: {ENTRY}:asker\nprice_per_call_usd: 0.02\n",
    "boss": f"kind: python\ndescription: Calls.\nentry: {ENTRY}:delegator\ntools: [asker]\noptions: {{to: asker}}\n",
}
POLICIES = {"default": "budgets:\n  - {per: caller, period: month, max_cost_usd: 1}\n"}
SETTINGS = "retention_days: 100000\nwait_days: 100000\n"


def restore(version, home):
    """Makes `home` from a stored one, and returns its token and the ids of its tasks."""
    shutil.copytree(FOLDER / str(version), home)
    (home / ".isthmus").mkdir()
    with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as connection:
        connection.execute((home / "database.sql").read_text(encoding="utf-8"))
    return json.loads((home / "contents.json").read_text(encoding="utf-8"))


async def _live_in(home):
    async with core(home, CARDS, POLICIES, SETTINGS) as gateway:
        return {
            "token": await gateway.gateway.tokens.create(ALICE),
            "finished": (await gateway.run("echo", "Keep this.", alias="mine")).task.id,
            "paused": (await gateway.run("boss")).task.id,
        }


def _literal(value):
    if isinstance(value, bytes):
        return f"CAST({apsw.format_sql_value(value.decode())} AS BLOB)"
    return apsw.format_sql_value(value)


def sqlite_script(home, literal):
    """The home's database as SQL. The rows come last, so that triggers fill the full-text index from them."""
    kinds = dict(rows(home, None, "SELECT name, type FROM pragma_table_list"))
    defined = rows(home, None, "SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite%'")
    statements = [definition for name, definition in defined if kinds.get(name) != "shadow"]
    for name in (name for name, _ in defined if kinds.get(name) == "table"):
        for row in rows(home, None, f"SELECT * FROM {name}"):
            statements.append(f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))})")
    return "".join(f"{statement};\n" for statement in ["BEGIN", *statements, "COMMIT"])


def main():
    os.environ.pop("ISTHMUS_DATABASE", None)
    target = FOLDER / str(VERSION)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        contents = asyncio.run(_live_in(home))
        dump = sqlite_script(home, _literal)
        assert home.name not in dump
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(home, target, ignore=shutil.ignore_patterns(".isthmus"))
    (target / "database.sql").write_text(dump, encoding="utf-8")
    (target / "contents.json").write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
