import random

import pytest

from isthmus.adapters.store.search.terms import indexed, sought


def finds(typed, text):
    terms = set(sought(typed))
    return bool(terms) and terms <= set(indexed(text))


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("ZEBRA", "a zebra."),
        ("cafe", "Café"),
        ("CAFÉ", "cafe\u0301"),
        ("strasse", "STRAẞE"),
        ("istanbul", "İSTANBUL"),
        ("ISPARTA", "\u0131sparta"),
        ("lodz", "Łódź"),
        ("viet", "Việt"),
        ("οδος", "ΟΔΌΣ"),
        ("москва", "МОСКВА"),
        ("كتب", "كَتَبَ"),
        ("हिन्दी", "यह हिन्दी है"),
        ("abc123", "\uff21\uff22\uff23\uff11\uff12\uff13"),
        ("invoice", "in\u00advoi\u200bce"),
        ("iphone 手机", "买iPhone手机"),
        ("ガス", "ｶﾞｽ代"),
        ("서울", "서울에서"),
        ("0042", "INV-2024-0042"),
        ("inv-2024-0042", "(INV-2024-0042)"),
        ("2024/05/01", "on 2024-05-01"),
        ("customer id", "customer_id"),
        ("ada@example.com", "<Ada@Example.com>"),
        ("🎉", "done🎉"),
        ("x" * 5000, "x" * 5000),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_text_is_found_however_it_is_typed(typed, text):
    assert finds(typed, text)


@pytest.mark.parametrize(
    ("typed", "text"),
    [("zeb", "zebra"), ("12.5", "5.12"), ("京北", "北京"), ("京大", "北京。大学"), ("カス", "ガス"), ("कम", "काम")],
)
def test_other_text_is_not(typed, text):
    assert not finds(typed, text)


@pytest.mark.parametrize("text", ["请查询北京大学的发票", "東京タワーへ行きました", "서울에서만나요", "ฉันทำงานที่กรุงเทพ"])
def test_every_stretch_of_a_script_without_spaces_is_found(text):
    assert all(finds(text[start:end], text) for end in range(len(text) + 1) for start in range(end))


def test_any_text_finds_itself_and_no_term_has_syntax_in_it():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chr(chance.randrange(chance.choice([128, 0x3400, 0x20000]))) for _ in range(12))
        assert set(sought(text)) <= set(indexed(text))
        for term in indexed(text):
            assert term.encode() and all(each.isalnum() or each == "." for each in term if each.isascii())
