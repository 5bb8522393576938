import asyncio
import contextlib
import itertools
import os

import pytest

from isthmus.gateway.home.live import Home
from isthmus.gateway.home.loader import load_catalog
from isthmus.gateway.identity.callers import Caller
from isthmus.wiring.kinds import card_classes
from tests.support.home_files import PYTHON, USUAL, write


def turns(number):
    return {"policies/default.yaml": f"run: {{max_turns: {number}}}"}


def turns_of(catalog):
    limit = catalog.policy(Caller("a"), ("helper",)).run.turns
    return limit and limit.value


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def watching(path, catalog=None):
    home = Home(path, catalog or load_catalog(path, card_classes()), poll_seconds=0.01, settle_seconds=0.02)
    taken = []
    home.on_reload(taken.append)
    watcher = asyncio.create_task(home.watch())
    try:
        yield home, taken
    finally:
        watcher.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await watcher


def test_edits_renames_new_folders_and_deletions_are_followed(tmp_path):
    async def scenario():
        async with watching(write(tmp_path, {"cards/helper.yaml": PYTHON})) as (home, _):
            write(tmp_path, turns(1))
            await until(lambda: turns_of(home.catalog) == 1)
            write(tmp_path, turns(2))
            await until(lambda: turns_of(home.catalog) == 2)
            write(tmp_path, {"policies/.new": "run: {max_turns: 3}"})
            os.replace(tmp_path / "policies/.new", tmp_path / "policies/default.yaml")
            await until(lambda: turns_of(home.catalog) == 3)
            (tmp_path / "policies/default.yaml").unlink()
            await until(lambda: turns_of(home.catalog) is None)

    asyncio.run(scenario())


def test_a_reload_is_logged_with_what_the_home_holds(tmp_path, caplog):
    async def scenario():
        async with watching(write(tmp_path, {"cards/helper.yaml": PYTHON})):
            write(tmp_path, turns(1))
            await until(lambda: "Reloaded 1 card and 1 policy." in caplog.text)

    caplog.set_level("INFO", "isthmus")
    asyncio.run(scenario())


def test_an_edit_made_before_watching_began_is_not_missed(tmp_path):
    async def scenario():
        catalog = load_catalog(write(tmp_path, USUAL), card_classes())
        async with watching(write(tmp_path, turns(4)), catalog) as (home, _):
            await until(lambda: turns_of(home.catalog) == 4)

    asyncio.run(scenario())


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_swapped_link_is_followed_as_kubernetes_makes_it(tmp_path):
    async def scenario():
        folder = write(tmp_path / "policies", {f"..{n}/default.yaml": f"run: {{max_turns: {n}}}" for n in (1, 2)})
        (folder / "..data").symlink_to("..1")
        (folder / "default.yaml").symlink_to("..data/default.yaml")
        async with watching(write(tmp_path, {"cards/helper.yaml": PYTHON})) as (home, _):
            assert (turns_of(home.catalog), home.catalog.warnings) == (1, ())
            (folder / "..data_tmp").symlink_to("..2")
            os.replace(folder / "..data_tmp", folder / "..data")
            await until(lambda: turns_of(home.catalog) == 2)

    asyncio.run(scenario())


def test_one_broken_file_holds_back_the_whole_edit(tmp_path, caplog):
    async def scenario():
        async with watching(write(tmp_path, USUAL | turns(1))) as (home, taken):
            write(tmp_path, turns(2) | {"cards/new.yaml": PYTHON + "tools: [hel"})
            await until(lambda: home.problems)
            assert (turns_of(home.catalog), taken) == (1, [])
            assert "cards/new.yaml:4: " in caplog.text
            write(tmp_path, {"cards/new.yaml": PYTHON})
            await until(lambda: not home.problems)
            assert (turns_of(home.catalog), "new" in home.catalog.cards, taken) == (2, True, [home.catalog])

    asyncio.run(scenario())


def test_a_valid_half_of_a_file_is_not_taken_while_it_is_being_written(tmp_path, monkeypatch):
    rest = iter(["\nguard: {injection: flag}", "\nrun: {max_turns: 7}"])

    def write_on(card, settings):
        if more := next(rest, None):
            with (tmp_path / "policies/default.yaml").open("a") as file:
                file.write(more)
        return ()

    async def scenario():
        async with watching(write(tmp_path, USUAL)) as (home, taken):
            monkeypatch.setattr(type(home.catalog.cards["helper"]), "check_settings", write_on)
            write(tmp_path, {"policies/default.yaml": "deny: false"})
            await until(lambda: taken)
            assert [turns_of(catalog) for catalog in taken] == [7]

    asyncio.run(scenario())


def test_state_and_an_agents_own_files_neither_cause_nor_delay_a_reload(tmp_path):
    async def scenario():
        async with watching(write(tmp_path, USUAL)) as (_, taken), asyncio.timeout(30):
            for count in itertools.count():
                write(tmp_path, {".isthmus/db": "x" * count, "cards/notes.txt": "x" * count})
                if count == 40:
                    write(tmp_path, turns(5))
                if taken:
                    break
                await asyncio.sleep(0.003)
            assert [turns_of(catalog) for catalog in taken] == [5]

    asyncio.run(scenario())


def test_a_failure_that_is_cured_elsewhere_is_retried(tmp_path):
    async def scenario():
        async with watching(write(tmp_path, USUAL)) as (home, _):
            write(tmp_path, {"cards/new.yaml": PYTHON.replace("agents", "../code/new.py")})
            await until(lambda: home.problems)
            write(tmp_path, {"code/new.py": ""})
            await until(lambda: "new" in home.catalog.cards)

    asyncio.run(scenario())


def test_a_new_database_waits_for_a_restart_and_the_rest_does_not(tmp_path):
    async def scenario():
        async with watching(write(tmp_path, USUAL)) as (home, taken):
            write(tmp_path, {"isthmus.yaml": "database: postgresql://db/x\nwait_days: 1"})
            await until(lambda: taken)
            assert (home.catalog.settings.database, home.catalog.settings.wait_days) == (None, 1)
            assert "needs a restart" in str(home.catalog.warnings[0])

    asyncio.run(scenario())


def test_listeners_can_leave_or_fail_without_harm_to_the_others(tmp_path):
    async def scenario():
        async with watching(write(tmp_path, USUAL)) as (home, _):
            left, stayed = [], []
            home.on_reload(left.append)()
            home.on_reload(lambda catalog: 1 / 0)
            home.on_reload(stayed.append)
            write(tmp_path, turns(1))
            await until(lambda: stayed)
            assert left == []

    asyncio.run(scenario())
