"""`isthmus backup` and `isthmus copy`, which are listed with `isthmus forget`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from isthmus.cli.forget import forget
from isthmus.cli.opening import HomeOption, load
from isthmus.gateway.phrases import counted
from isthmus.loop import execute
from isthmus.terminal import fail, say


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it. It must not exist yet.")],
    home: HomeOption = None,
) -> None:
    """Copy the SQLite database to a file. It is safe while the gateway runs."""
    loaded = load(home, settings_only=True)

    from isthmus.adapters.store.backup import back_up
    from isthmus.wiring.store import location

    if not isinstance(source := location(loaded), Path):
        fail("This home's database is PostgreSQL. Back it up with `pg_dump --format=custom`.")
    _must_exist(source)

    async def work() -> None:
        back_up(source, file)

    execute(work())
    say(f"Wrote {file}. To restore it, stop Isthmus and copy it over {source}.")
    say(f"If {source.name}-wal or {source.name}-shm is there, remove it first.")
    say(f"Also keep the home's YAML files and agents' code, and the secret key, which is in {_key(source)}.")


def copy(
    to: Annotated[str, typer.Option(metavar="URL", help="An empty PostgreSQL database. PGPASSWORD is read.")],
    home: HomeOption = None,
) -> None:
    """Copy the SQLite database into PostgreSQL. Stop the gateway first."""
    loaded = load(home, settings_only=True)

    from isthmus.wiring.store import SCHEMES, connected, sqlite_file

    if not to.startswith(SCHEMES):
        fail("--to must be a URL such as postgresql://USER@HOST/NAME.")
    _must_exist(source := sqlite_file(loaded))

    async def work() -> dict[str, int]:
        for each in (source, to):
            async with connected(each):
                pass  # Opening brings each to the current format.

        from isthmus.adapters.store.transfer import transfer

        return await transfer(source, to)

    counts = execute(work())
    tasks, rows = counted(counts["tasks"], "task"), counted(sum(counts.values()), "row")
    say(f"Copied {tasks}, and {rows} in all. {source} was left as it is.")
    say("Now set `database` in isthmus.yaml. A process that still used the file would run its unfinished tasks again.")
    say(f"Give every replica this home's secret key, which is in {_key(source)}.")


def _must_exist(source: Path) -> None:
    if not source.exists():
        fail(f"There is no database at {source}. Is --home right?")


def _key(source: Path) -> str:
    from isthmus.gateway.identity.vault import VARIABLE

    return VARIABLE if os.environ.get(VARIABLE) else str(source.with_name("secret.key"))


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(copy)
    app.command()(forget)
