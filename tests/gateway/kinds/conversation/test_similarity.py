import pytest

from isthmus.gateway.kinds.conversation.similarity import defers, phrases, similarity


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("Margins will fall.", "margins WILL fall!", 1),
        ("Margins will fall.", "Margins will rise.", 0.5),
        ("one two three", "three two one", 0),
        ("利润率会下降", "利润率会上升", 0.6),
        ("OK", "ok.", 1),
        ("Yes", "No", 0),
        ("", "", 1),
        ("+", "-", 0),
    ],
)
def test_similarity_is_the_share_of_phrases_in_common(one, other, expected):
    assert similarity(phrases(one), phrases(other)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I defer to you.",
        "No, after you. I insist!",
        "Great point, I fully agree. What do you think?",
        "我同意。",
        "I defer to your expertise on this matter.",
    ],
)
def test_a_turn_that_only_yields(text):
    assert defers(text)


@pytest.mark.parametrize(
    "text",
    [
        "Sell.",
        "I agree, but the debt falls due before the plant opens.",
        "I agree but the debt falls due before the plant opens.",
        "I agree on 12%.",
        "I do not agree.",
        "Thanks to cheap steel the margins doubled.",
        "Should we hedge the currency as well? What do you think?",
        "我不同意。",
    ],
)
def test_a_turn_that_says_something(text):
    assert not defers(text)


def test_a_long_text_is_compared_by_samples_from_all_of_it():
    one, other = (" ".join(f"{letter}{number}" for number in range(50_000)) for letter in "ab")
    rewritten = one[:20_000] + other[20_000:-20_000] + one[-20_000:]
    assert len(phrases(one)) < 6_000
    assert similarity(phrases(one), phrases(rewritten)) < 0.2
