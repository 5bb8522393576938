import re
import unicodedata

import pytest

from isthmus.adapters.store.search.terms import indexed
from isthmus.gateway.policy.comparing import like
from isthmus.gateway.unicode import normalised


def test_ordinary_text_gets_the_standard_form():
    text = "Ｅ\u0301tude ﬁn, ｶﾞ, 한글, น้ำ " + "e\u0323\u0302" * 100
    for form in ("NFC", "NFKC", "NFKD"):
        assert normalised(form, text) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\uff9e\u0316", "\u0f73\u0f71", "\u20d0\u200b\u0e38"])
@pytest.mark.parametrize("use", [lambda text: list(indexed(text)), lambda text: like(text, ["a*"])])
def test_no_long_run_of_marks_is_ever_sorted(monkeypatch, marks, use):
    normalize, longest = unicodedata.normalize, []

    def watched(form, text):
        classes = "".join("m" if unicodedata.combining(each) else " " for each in normalize("NFKD", text))
        longest.append(max(map(len, re.findall("m*", classes))))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", watched)
    use("a" + marks * 500)
    assert 0 < max(longest) <= 60
