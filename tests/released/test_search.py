"""The tasks that a release stored before there was a search index can be searched, on both stores."""

import pytest

from isthmus.adapters.store.search import indexer
from isthmus.adapters.store.tasks import TaskRows
from isthmus.gateway.storage.tasks import Query
from isthmus.wiring.store import connected
from tests.support.release.dumps import load
from tests.support.release.stored import FOLDER, RELEASES


@pytest.fixture(params=RELEASES)
def where(request, store, tmp_path):
    (tmp_path / ".isthmus").mkdir()
    script = FOLDER / request.param / ("postgres.sql" if store else "sqlite.sql")
    load(tmp_path, store, script.read_text(encoding="utf-8"))
    return store or tmp_path / ".isthmus" / "isthmus.db"


@pytest.mark.anyio
async def test_every_stored_run_is_found_by_its_first_message(where, monkeypatch):
    monkeypatch.setattr(indexer, "RUNS", 4)
    async with connected(where) as database:
        store = TaskRows(database)
        views = await store.views(await store.find(Query(limit=1000)))
        said = [(view.task, view.history[0].text) for view in views if view.history[0].text]
        assert len(said) > 20
        for task, text in said:
            assert task in await store.find(Query(search=text.upper(), caller=task.caller.name))
        assert await store.find(Query(search="zebra")) == []
