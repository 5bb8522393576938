import time

import pytest

from isthmus.adapters.http.retry_after import whole_seconds_in


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("0.2", 1), ("-3", 0), ("1e999", 86400), ("Thu, 01 Jan 1970 00:02:00 GMT", 20)]
    + [(header, None) for header in (None, "soon", "nan")],
)
def test_a_number_or_a_date_is_read_as_seconds(monkeypatch, header, seconds):
    monkeypatch.setattr(time, "time", lambda: 100)
    assert whole_seconds_in(header) == seconds
