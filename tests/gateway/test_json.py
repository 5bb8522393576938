import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
