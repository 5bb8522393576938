"""The extra's libraries are optional."""

import sys

import pytest

from isthmus.adapters.chain.extra import require
from isthmus.gateway.errors import Invalid


def test_what_needs_the_missing_extra_says_how_to_get_it(monkeypatch):
    require("`pay`")
    monkeypatch.setitem(sys.modules, "x402", None)
    with pytest.raises(Invalid, match=r'`pay` needs the extra "chain"\. Install'):
        require("`pay`")
