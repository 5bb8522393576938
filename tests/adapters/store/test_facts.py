"""Facts that several processes change at once."""

import asyncio

import pytest

from isthmus.adapters.store.facts import FactRows
from isthmus.adapters.store.registrations import RegistrationRows

pytestmark = pytest.mark.anyio


async def test_of_several_changes_from_one_value_only_one_is_made(database):
    facts, old = FactRows(database), None
    for values in ("abc", "def"):
        made = await asyncio.gather(*(facts.swap("name", old, value) for value in values))
        old = await facts.get("name")
        assert made == [value == old for value in values] and any(made)
    assert not await facts.swap("name", "a", None)
    assert await facts.swap("name", old, None)


async def test_cards_that_are_published_at_once_all_keep_their_ids(database):
    rows, entries = RegistrationRows(database), [("one", "a", 0), ("one", "b", 2**200), ("two", "a", 0)]
    await asyncio.gather(*(rows.put(*entry) for entry in entries))
    assert await rows.all() == entries
    await rows.put("one", "renamed", 0)
    assert [await rows.get(*key) for key in [("one", "a"), ("one", "renamed"), ("two", "a")]] == [None, 0, 0]
