"""Telling whether texts that came one after another are pieces of one text, copies of it, or separate lines."""

import re
from collections.abc import Sequence
from itertools import pairwise

import msgspec

_SENTENCE_ENDS = (".", "!", "?", "…", "。", "\uff01", "\uff1f")
_ELLIPSES = ("...", "…")
_PUNCTUATION = re.compile(r"[,;!?)、。\uff0c\uff01\uff1f]|[.:](?!\w|[./])")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2}")
"""Thai, Lao, Japanese and Chinese, which put no space between words."""
_ANNOUNCEMENT = re.compile(
    r"(Searching|Fetching|Loading|Processing|Calling|Querying|Checking|Analy[sz]ing|Generating|Retrieving) \w[^,.]* "
)
_UNSPACED_ANNOUNCEMENT = re.compile(
    r"(正在|กำลัง)\S[^\s、。\uff0c]+|[^\s、。\uff0c]*(検索|処理|確認|思考|搜索|处理|加载)中"
)


def squeezed(text: str) -> str:
    """Without white space, which agents trim or add when they repeat themselves."""
    return "".join(text.split())


def continues(left: str, right: str) -> bool:
    """Whether the cut between two texts is one that nobody would make between two whole texts."""
    if right.startswith(" ") or right.isspace() or _PUNCTUATION.match(right):
        return True
    if left.endswith(" "):
        return not left.rstrip().endswith(_ELLIPSES)
    return bool(_UNSPACED.match(left[-1:] + right[:1]))


def announces_work(left: str, right: str, *, closing: bool = False) -> bool:
    """Whether `left` is a line of progress, though nothing but its words tells it from the first piece of a text."""
    if right.startswith(" ") or _PUNCTUATION.match(right):
        return False
    return bool(_UNSPACED_ANNOUNCEMENT.fullmatch(left) or (closing and _ANNOUNCEMENT.fullmatch(left)))


def make_json(texts: Sequence[str]) -> bool:
    """Whether they are one JSON object or list, or the start of one, which may have been cut anywhere."""
    if len(texts) < 2 or not texts[0].lstrip().startswith(("{", "[")):
        return False
    try:
        msgspec.json.decode("".join(texts), type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return True


def starts_anew(left: str, right: str) -> bool:
    """Whether a sentence ends and another begins with no space between them, which no text that was cut up does."""
    whole_sentence = left.endswith(_SENTENCE_ENDS) and " " in left
    return (whole_sentence or left.rstrip().endswith(_ELLIPSES)) and right[:1].isupper()


def are_pieces(texts: Sequence[str]) -> bool:
    """Whether any cut among `texts` shows that they are one text."""
    capitalized = not texts[0][:1].islower()
    for left, right in pairwise(texts):
        if continues(left, right) or left[-1:].isspace() or right[:1].isspace():
            return True
        if capitalized and left[-1:].isalpha() and right[:1].islower():
            return True
    return make_json(texts)


def outgrow(texts: Sequence[str]) -> bool:
    """Whether three texts each begin with the one before and add something new, as pieces of one text never do."""
    steps = list(pairwise(texts[:3]))
    return len(steps) == 2 and all(right.startswith(left) and set(right) > set(left) for left, right in steps)


def without_copies(texts: Sequence[str], *, wary: bool = False) -> Sequence[str]:
    """Only the last text if it holds all the others: as the latest of growing copies, or as the whole of the pieces.

    If `wary`, one text that begins with another may be a coincidence.
    """
    *earlier, last = texts
    if len(set(earlier)) > 1 and squeezed("".join(earlier)) == squeezed(last):
        return [last]
    growing = all(right.startswith(left) for left, right in pairwise(texts)) and (outgrow(texts) or not wary)
    return [last] if growing and last != texts[0] and texts[0].strip() else texts
