import re

from isthmus.adapters.store.database import Bulk
from isthmus.adapters.store.postgres.backlog import Backlog
from isthmus.adapters.store.postgres.fusing import MOST_BYTES, fused

SET = Bulk.insert("cards", "text bigint", "ON CONFLICT DO NOTHING")
UNSET = Bulk.of("DELETE FROM cards WHERE digest = $1")
LOG = Bulk.insert("audit", "bigint")


def sent(*statements):
    """Each statement's first argument is also its lock."""
    backlog = Backlog()
    for sql, *arguments in statements:
        backlog.add(sql, tuple(arguments), {arguments[0]})
    return list(fused(backlog.groups))


def test_independent_statements_go_as_one():
    [(sql, arguments)] = sent((SET, "a", 1), (LOG, 7), (UNSET, "c"), (SET, "b", 2), (LOG, 7))
    assert arguments == [(("a", "b"), (1, 2), (7, 7), ("c",))]
    assert re.findall(r"\$\d::\w+", sql) == ["$1::text", "$2::bigint", "$3::bigint", "$4::text"]


def test_a_statement_that_may_need_another_goes_after_it():
    assert [arguments for _, arguments in sent((SET, "a", 1), (UNSET, "a"))] == [[(("a",), (1,))], [(("a",),)]]


def test_two_changes_to_one_row_are_made_one_by_one():
    assert sent((SET, "a", 1), (SET, "a", 2)) == [(SET, [("a", 1), ("a", 2)])]


def test_large_bodies_go_row_by_row_and_the_rest_still_together():
    body = bytes(MOST_BYTES // 2 + 1)
    large, small = sent((SET, "a", body), (SET, "b", body), (LOG, 7), (UNSET, "c"))
    assert (large, small[1]) == ((SET, [("a", body), ("b", body)]), [((7,), ("c",))])
