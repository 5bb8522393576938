"""When a keyword is a verdict, rather than a word that happens to be there. A doubtful one is not a verdict."""

import re

AGREED = "AGREED"
"""The keyword of a consensus."""
APPROVED = "APPROVED"
"""The keyword that opens a gate."""

# A label is known by its words, as no list could hold all that negate or condition what follows ("If fixed:").
_LABELS = (
    "verdict|decision|status|result|outcome|conclusion|recommendation|assessment|answer|review|reviewer|ruling|vote|"
    "judge?ment|overall|summary|response|sign-?off|bottom line|tl;dr|approval|rating|call|"
    "结论|决定|结果|状态|判定|意见"
)
_QUALIFIERS = "here is|here's|my|our|the|final|overall|review|reviewer|reviewer's|risk|compliance|approval|最终|审核"
_LABEL = re.compile(rf"(?:(?:{_QUALIFIERS}) ?){{0,4}}(?:{_LABELS}|final)(?: is)?")
_AFTER_LABEL = re.compile(r"[:\uff1a\u2013\u2014\u2192=]| - ")
# Quotation marks, question marks, `>`, `~` and crosses are left out on purpose: they take the word back.
_TRIM = " \t*_`#-.!,;:()[]\u2013\u2014\u2022\u3002\uff01\u3010\u3011\u2705\u2713\u2714\ufe0f\U0001f44d"
_SENTENCE_END = re.compile(r"(?<=[^.][.!?])(?<!\b[a-z]\.)(?<!\bvs\.)[*_]{0,3} +|(?<=[\u3002\uff01\uff1f])")
_RUNS_ON = re.compile(r"(?:\b(?:not|never|be|been|yet|say|write|(?:reply|answer|end) with|until|unless)|n't)$")
_SUPPOSES = re.compile(
    r"(?:\b(?:if|once|when|until|unless|would|will|(?:can)?not|never|unable|says?|said|writes?|wrote|quote|example)"
    r"|n't)\b"
)
_CONDITION = re.compile(r"(?:but )?(?:only (?:if|once|when)|unless|provided|subject to)\b")
_EDGE = 400
"""How much of each end of a line is looked at, in characters."""


def gives(text: str, keyword: str) -> bool:
    """Whether `keyword` is the whole of the first or last line or sentence."""
    lines = [line for line in text.casefold().splitlines() if line.strip(" \t*_-=")]
    if not lines:
        return False
    word = _word(keyword)
    first, last = (lines[0], _sentences(lines[0][:_EDGE])[0]), (lines[-1], _sentences(lines[-1][-_EDGE:])[-1])
    if any(_is(piece, f"not {word}") for piece in (*first, *last)):
        return False
    if any(_is(piece, word) for piece in first):
        return len(lines) == 1 or not _is(lines[0], word) or not _CONDITION.match(_bare(lines[1]))
    if len(lines) > 1 and _is_label(lines[0]) and _is(lines[1], word):
        return True
    fenced = sum(line.lstrip().startswith(("```", "~~~")) for line in lines) % 2
    if fenced or lines[-1].lstrip().startswith(">"):
        return False
    if _is(lines[-1], word):
        return not _leads_in(lines[-2])
    return _is(last[1], word)


def beside(line: str, keyword: str) -> str:
    """What `line` says apart from the verdict."""
    return " ".join(each for each in _sentences(line.casefold()) if not _is(each, _word(keyword)))


def _word(keyword: str) -> str:
    return _bare(keyword.casefold()) or keyword.casefold()


def _sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line) if sentence.strip()] or [line]


def _bare(piece: str) -> str:
    return " ".join(piece.replace("*", "").split(maxsplit=_EDGE)).strip(_TRIM)


def _is(piece: str, word: str) -> bool:
    if "[ ]" in piece or piece.lstrip().startswith("```"):
        return False
    if word in (piece.strip(), _bare(piece)):
        return True
    label, *rest = _AFTER_LABEL.split(piece, maxsplit=1)
    return bool(rest) and _is_label(label) and _bare(rest[0]) == word


def _is_label(piece: str) -> bool:
    return _LABEL.fullmatch(_bare(piece)) is not None


def _leads_in(line: str) -> bool:
    """Whether the line after this one finishes its sentence, as after "Once it is fixed I will say:"."""
    line = line[-_EDGE:].rstrip(" \t*_").replace("\u2019", "'")
    if line.endswith((":", "\uff1a")):
        return _SUPPOSES.search(_sentences(line)[-1]) is not None
    return _RUNS_ON.search(line) is not None
