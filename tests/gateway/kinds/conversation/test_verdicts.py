import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.kinds.conversation.verdicts import gives

VERDICTS = [
    "APPROVED",
    "Approved.",
    "**APPROVED**",
    "## APPROVED\n\nThe sums are right.",
    "The sums are right.\n\n`APPROVED`\n\n---\n",
    "APPROVED. The sums are right.",
    "**APPROVED.** The sums are right.",
    "The sums are right. APPROVED!",
    "Growth is 4.5%. **APPROVED**",
    "The sums are right.\r\nAPPROVED\r\n",
    "Verdict: APPROVED",
    "The sums are right.\n**Final verdict:** APPROVED \u2705",
    "The sums are right. Decision - APPROVED.",
    "Status \u2014 **APPROVED**\nNothing is open.",
    "## Verdict\nAPPROVED\n\nNothing is open.",
    "The sums are right. Here is my verdict:\n\nAPPROVED",
    "- APPROVED",
    "All three objections are settled, so:\nAPPROVED",
    "APPROVED\n\nIf anything, the risks are overstated.",
    "Good to go as is\n\nAPPROVED",
    "数字没有问题。结论\uff1aAPPROVED",
    "```\nprint(1)\n```\nAPPROVED",
    "word " * 5000 + "end. APPROVED",
]
MENTIONS = [
    "",
    "NOT APPROVED",
    "**NOT** APPROVED",
    "Verdict: NOT APPROVED",
    "UNAPPROVED",
    "This cannot be APPROVED yet.",
    "This cannot be\nAPPROVED",
    "NOT\nAPPROVED",
    "This is not yet\nAPPROVED",
    "I cannot give the verdict:\nAPPROVED",
    "I can\u2019t mark this as:\nAPPROVED",
    "You asked me to reply with\nAPPROVED",
    "APPROVED?",
    "APPROVED, if the margin is fixed.",
    "APPROVED\nonly if the margin is fixed.",
    "APPROVED... is what I cannot say.",
    "APPROVED with conditions",
    '"APPROVED"',
    "'APPROVED'",
    "\u201cAPPROVED\u201d",
    "> APPROVED",
    "> Fine. APPROVED\n\nThat is what you hoped to hear.",
    "You wrote this.\n> Fine. APPROVED",
    'You wrote "Fine. APPROVED."',
    "~~APPROVED~~",
    "\u274c APPROVED",
    "- [ ] APPROVED",
    "Like so:\n```\nAPPROVED\n```",
    "Like so.\n```\nAPPROVED",
    "If fixed: APPROVED",
    "Not: APPROVED",
    "analyst: APPROVED",
    "The analyst wrote: APPROVED",
    "Once it is fixed I will say:\nAPPROVED",
    "I owe you a verdict, e.g. APPROVED",
    "First this.\nAPPROVED\nThen that.",
    "APPROVED\nOn second thoughts, no.\nNOT APPROVED",
]


@pytest.mark.parametrize("text", VERDICTS, ids=range(len(VERDICTS)))
def test_a_verdict_counts(text):
    assert gives(text, "APPROVED")


@pytest.mark.parametrize("text", MENTIONS)
def test_a_mention_does_not(text):
    assert not gives(text, "APPROVED")


@pytest.mark.parametrize(
    ("keyword", "verdict", "mention"),
    [
        ("FINAL", "Buy it.\nFINAL", "Finally"),
        ("STOP", "Stop.", "stop-loss"),
        ("SHIP IT", "Ship  it!", "Don't ship it"),
        ("[DONE]", "All there. [DONE]", "Not [DONE]"),
        ("TASK_DONE", "**TASK_DONE**", "TASK_DONE_SOON"),
        ("通过", "数字没有问题。通过。", "不通过"),
        ("+1", "+1", "-1"),
    ],
)
def test_other_keywords(keyword, verdict, mention):
    assert (gives(verdict, keyword), gives(mention, keyword)) == (True, False)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.text())
def test_nothing_in_the_middle_counts(before, after):
    assert not gives(f"One thing. {before}\nAPPROVED\n{after} and another thing", "APPROVED")


def test_the_examples_in_the_docs():
    page = (Path(__file__).parents[4] / "docs/conversations.md").read_text("utf-8")
    rows = [row.split("|") for row in page.partition("| Counts | Does not |")[2].split("\n\n")[0].splitlines()[2:]]
    for column, counts in ((1, True), (2, False)):
        assert {gives(text, "APPROVED") for row in rows for text in re.findall("`(.+?)`", row[column])} == {counts}
