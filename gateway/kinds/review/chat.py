"""Finds the code in a chat message."""

from __future__ import annotations

import keyword
import re
from itertools import pairwise

from isthmus.gateway.kinds.review.languages import looks_like_code, recognise

_OPENING = re.compile(r"(?P<before>[^`~]*)(?P<fence>`{3,}+|~{3,}+)(?P<info>.*)")
_KEYWORDS = re.compile(
    "|".join(keyword.kwlist) + "|abstract|case|const|declare|default|delete|do|enum|export|extends|function|implements"
    "|instanceof|interface|let|match|module|namespace|new|of|print|satisfies|throw|type|typeof|using|var|void"
)
_ADDRESS = re.compile(r"(review|check|code|please|hi|hello|hey|thanks|python|typescript|javascript)[:,.!?]*", re.I)
_NOT_PROSE = re.compile(r"^[\s#/*\"'`@<(\[]|[={};]|\w\(.*[(,:]$|\($")
_OPENS_TEXT = re.compile(r"\"{3}|'{3}|/\*")
_HEAD_END = re.compile(r"[:?.!](?=\s)|[:：？。]")
_HEAD_LENGTH = 500
_SPAN = re.compile(r"`([^`]+)`")


def snippets(message: str) -> list[tuple[str, str]]:
    """Each fenced block with its label, or else the message without the words before and after its code."""
    lines = message.split("\n")
    first, blocks = _fenced(lines)
    bare = _trimmed(lines)
    if not blocks:
        return [(code, "") for code in _spans(message) or [bare]]
    # Fences may be inside a string or comment of bare code.
    before = "\n".join(lines[:first])
    if (looks_like_code(before) or _OPENS_TEXT.search(before)) and (parsed := recognise(bare)) and not parsed.errors:
        return [(bare, "")]
    return blocks


def _fenced(lines: list[str]) -> tuple[int, list[tuple[str, str]]]:
    """The line of the first fence, and the blocks. As people type them: a fence may share its line with other text."""
    first, blocks = len(lines), []
    numbered = enumerate(lines)
    for number, line in numbered:
        opening = _OPENING.match(line)
        if not opening or opening["before"].lstrip().startswith(("#", "//", "*")):
            continue
        fence, info = opening["fence"], opening["info"].strip()
        if fence[0] == "~" and opening["before"].strip():
            continue
        first = min(first, number)
        if fence in info:
            blocks.append((info.partition(fence)[0], ""))
            continue
        body, label = ([info], "") if looks_like_code(info) else ([], re.split(r"[\s,:{]", info)[0].lower())
        for _, inner in numbered:
            rest = inner.rstrip().rstrip(fence[0])
            if inner.rstrip().endswith(fence) and not rest.lstrip().startswith(("#", "//", "*")):
                body.append(rest)
                break
            body.append(inner)
        blocks.append(("\n".join(body), label))
    return first, blocks


def _spans(message: str) -> list[str]:
    """The code that is quoted within a message of nothing but sentences."""
    if "`" not in message or not all(_is_prose(line) for line in _SPAN.sub("it", message).split("\n") if line.strip()):
        return []
    return [code for code in _SPAN.findall(message) if looks_like_code(code)]


def _trimmed(lines: list[str]) -> str:
    lines, start = list(lines), 0
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        if (code := _after_preamble(line)) is not None:
            lines[number], start = code, number
            break
        if not _is_prose(line):
            start = number if start else 0
            break
        start = number + 1
    end = len(lines)
    for number in reversed(range(start, end)):
        if _is_prose(lines[number]):
            end = number
        elif lines[number].strip():
            break
    code = "\n".join(lines[start:end] or lines)
    quoted = re.fullmatch(r"\s*`([^`]+)`[\s.?]*", code)
    return quoted[1] if quoted else code


def _after_preamble(line: str) -> str | None:
    """The code that follows words on the same line."""
    start = 0
    for end in _HEAD_END.finditer(line, 0, _HEAD_LENGTH):
        sentence = line[start : end.end()]
        if not _is_prose(sentence.lstrip() if start else sentence):
            break
        start = end.end()
    rest = line[start:].strip()
    if not (start and rest) or _is_prose(rest):
        return None
    return rest if line[start - 1] in ":：" or looks_like_code(rest) else None


def _is_prose(line: str) -> bool:
    """No statement has two plain words in a row, or opens with a capitalised word and then another."""
    line = line.rstrip()
    if not line or _NOT_PROSE.search(line[:_HEAD_LENGTH]) or looks_like_code(line):
        return False
    if _ADDRESS.fullmatch(line) or (not line[0].isascii() and line[-1] in ":：。？！"):
        return True
    words = [word.rstrip(":,.!?") for word in re.split(r"[\"`#]|//|\s'|\('", line)[0].split()]
    plain = [word.replace("'", "").isalpha() and not _KEYWORDS.fullmatch(word) for word in words]
    if plain and plain[0] and line[0].isupper() and len(words) > 1 and words[1].isalpha():
        return True
    # Two words alone in lower case are more often a misspelt keyword than a sentence.
    sentence = len(words) > 2 or line[-1] in ":.!?" or bool(_ADDRESS.fullmatch(words[0]))
    return sentence and any(left and right for left, right in pairwise(plain))
