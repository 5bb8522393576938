import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.models.bounds import bound

VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_it_covers_the_bytes_of_any_json(value):
    assert bound(value) >= len(json.dumps(value, ensure_ascii=False).encode())


@pytest.mark.parametrize("text", ["plain " * 500, "价格" * 500, "🙂" * 500, "\ufdfa" * 500, "Ａ" * 500])
def test_text_is_bounded_closely_by_its_larger_form(text):
    size = max(len(text.encode()), len(unicodedata.normalize("NFKC", text).encode()))
    assert size <= bound(text) <= size + 10


def test_media_has_no_bound_at_any_depth_but_a_text_document_has():
    for kind in ("image", "document"):
        block = {"type": kind, "source": {"type": "base64", "data": "AAAA"}}
        assert bound([{"role": "user", "content": [{"type": "tool_result", "content": [block]}]}]) is None
    assert bound({"type": "document", "source": {"type": "text", "data": "x" * 100}}) > 100


def test_deep_nesting_and_broken_text_are_bounded():
    value = "\ud800"
    for _ in range(10_000):
        value = [value]
    assert bound(value) > 20_000
