from adapters.store.database import Bulk
from adapters.store.postgres.backlog import Backlog
from adapters.store.postgres.fusing import fused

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
    assert [part in sql for part in ("$1::text[], $2::bigint[]", "$3::bigint[]", "digest = ANY($4)")] == [True] * 3


def test_a_statement_that_may_need_another_goes_after_it():
    assert [arguments for _, arguments in sent((SET, "a", 1), (UNSET, "a"))] == [[(("a",), (1,))], [(("a",),)]]


def test_two_changes_to_one_row_are_made_one_by_one():
    assert sent((SET, "a", 1), (SET, "a", 2)) == [(SET, [("a", 1), ("a", 2)])]
