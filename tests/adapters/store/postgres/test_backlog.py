from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.adapters.store.postgres.backlog import Backlog

SHAPES = {
    "INSERT INTO runs": {"runs"},
    "UPDATE runs": {"runs"},
    "INSERT INTO tasks": {"tasks"},
    "INSERT INTO holds SELECT FROM runs": {"holds", "runs"},
    "UPDATE holds": {"holds"},
}
steps = st.tuples(st.sampled_from(list(SHAPES)), st.sets(st.sampled_from("abc"), min_size=1), st.booleans())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(steps, max_size=14))
def test_whatever_may_depend_on_a_statement_comes_after_it(script):
    backlog, order = Backlog(), []
    for number, (sql, locks, reads) in enumerate(script):
        if reads:
            order += [each for group in backlog.take_before(sql, locks) for (each,) in group.arguments] + [number]
        else:
            backlog.add(sql, (number,), locks)
    order += [each for group in backlog.groups for (each,) in group.arguments]
    assert sorted(order) == list(range(len(script)))
    for later, (sql, locks, _) in enumerate(script):
        for earlier, (other, others, _) in enumerate(script[:later]):
            if SHAPES[sql] & SHAPES[other] and locks & others:
                assert order.index(earlier) < order.index(later)


def test_independent_writes_take_one_round_trip_for_each_shape():
    backlog = Backlog()
    for write in range(50):
        assert not backlog.take_before("SELECT FROM runs", {write})
        for sql in SHAPES:
            backlog.add(sql, (write,), {write})
    assert [(group.sql, len(group.arguments)) for group in backlog.groups] == [(sql, 50) for sql in SHAPES]
