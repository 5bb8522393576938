from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.adapters.http.events import Event, EventParser

LINES = ["\ufeffdata: é", "", ": alive", "", "event: error", "id: 7", "data:a", "data", "data:  b", "", "data:", ""]


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["\n", "\r", "\r\n"]), st.lists(st.integers(0, 110), max_size=80))
def test_events_are_the_same_for_any_line_ending_and_any_chunk_edges(ending, cuts):
    stream = ending.join([*LINES, "data: unfinished", ""]).encode()
    edges = [0, *sorted(cuts), None]
    parser = EventParser()
    events = [event for at in range(len(edges) - 1) for event in parser.feed(stream[edges[at] : edges[at + 1]])]
    assert events == [Event("é".encode()), Event(b"a\n\n b", "error")]


def test_only_returns_and_line_feeds_end_a_line():
    data = "a\x0b\x0c\x85\u2028b".encode()
    assert EventParser().feed(b"data: " + data + b"\n\n") == [Event(data)]
