import json
import random
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway import json_pieces
from isthmus.gateway.errors import Invalid, TooLarge
from isthmus.gateway.json import loads


def test_numbers_come_back_as_they_were_written():
    assert repr(loads(b"[42, 42.0, 9007199254740993, 123456789012345678901234567890]", 8)) == (
        "[42, 42.0, 9007199254740993, 123456789012345678901234567890]"
    )


def test_a_byte_order_mark_and_a_surrogate_pair_are_read():
    assert loads(b'\xef\xbb\xbf"\\ud83d\\ude00"', 8) == "\U0001f600"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" ", "empty"),
        (b'{"a": ', "ends before"),
        (b'{"a": NaN}', "malformed at byte 6"),
        (b'["\\\\ud800" x', "malformed"),
        (b'"\xff"', "UTF-8 at byte 1"),
        (b'"\\ud800"', "lone surrogate"),
        (b'"\\ud83d\\ude00 \\uDC00"', "lone surrogate.* 14"),
        (b"1e999", "out of range"),
        (b"9" * 5000, "out of range"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_bad_json_is_refused_with_its_cause(body, cause):
    with pytest.raises(Invalid, match=cause):
        loads(body, 8)


@pytest.mark.parametrize("body", [b'[{"a": [[]]}]', b"[" * 100_000], ids=["by one", "by far"])
def test_depth_past_the_limit_names_the_setting(body):
    with pytest.raises(TooLarge, match=r"limits\.json_depth"):
        loads(body, 3)


def test_neither_width_nor_brackets_in_strings_count_as_depth():
    value = [{"a": ["[[[[{{{{"]}] * 50
    assert loads(json.dumps(value).encode(), 3) == value


@settings(derandomize=True, deadline=None, database=None)
@given(st.binary() | st.text('[]{}",:\\ud08e1-. ').map(str.encode))
def test_whatever_is_accepted_agrees_with_the_standard_library(body):
    try:
        value = loads(body, 8)
    except Invalid:
        return
    assert value == json.loads(body)


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a,:]}["{ \\é', max_size=12),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text('k,:"', max_size=3), inner, max_size=8),
    max_leaves=60,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(VALUES, st.sampled_from([None, 0, 2]), st.sampled_from([(",", ":"), (" , ", " : ")]), st.integers(1, 30))
def test_json_that_is_read_in_pieces_is_the_same(value, indent, separators, run):
    body = f" {json.dumps(value, indent=indent, separators=separators, ensure_ascii=False)}\n".encode()
    with patch.object(json_pieces, "PIECE", 4), patch.object(json_pieces, "_RUN", run):
        assert json.dumps(loads(body, 100)) == json.dumps(value)


@pytest.mark.parametrize("member", [b"[]", b'"a,b"', b'{"a":1,"b":[2,3]}'])
@pytest.mark.parametrize("first", [b"0", b'"%b"' % (b"," * 100_000)])
def test_no_call_into_the_library_builds_more_than_a_piece(member, first, monkeypatch):
    body, sizes = b"[%b]" % b",".join([first, *[member] * (700_000 // len(member))]), []
    whole = msgspec.json.decode
    monkeypatch.setattr(msgspec.json, "decode", lambda piece: sizes.append(len(piece)) or whole(piece))
    assert loads(body, 10) == json.loads(body)
    assert max(sizes) <= json_pieces.PIECE < len(body)


@pytest.mark.parametrize(
    ("ending", "cause"), [(b"1,]", "malformed at byte 80000[34]"), (b"1e999]", "out of range"), (b"1", "ends before")]
)
def test_a_fault_late_in_long_json_is_named(ending, cause):
    with pytest.raises(Invalid, match=cause):
        loads(b"[" + b"1," * 400_000 + ending, 10)


@pytest.mark.parametrize("member", [b"0", b"[1,2]", b'","', b'{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7}'])
def test_most_small_members_are_read_many_at_a_time(member, monkeypatch):
    count, singly, add_one = 1_500_000 // len(member), [], json_pieces._add_one
    monkeypatch.setattr(json_pieces, "_random", random.Random(0))
    monkeypatch.setattr(json_pieces, "_add_one", lambda *arguments: singly.append(1) or add_one(*arguments))
    assert len(loads(b"[%b]" % b",".join([member] * count), 10)) == count
    assert len(singly) < count / 10
