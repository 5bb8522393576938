"""A review as a pure function: from what a caller sent to a report and its data."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from isthmus.gateway.errors import Stopped
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.review.chat import snippets
from isthmus.gateway.kinds.review.languages import is_other, recognise
from isthmus.gateway.kinds.review.rules import Issue, issues_in
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.parts import File

MOST_CHARACTERS = 2_000_000

_PENALTIES = {"error": 20, "warning": 5, "info": 0}
_LISTED = 100
_HOW = "Send TypeScript, JavaScript or Python: bare, in a fenced block that names its language, or as a file."


class Review(NamedTuple):
    """The report for people, and the same findings as data."""

    report: str
    data: dict[str, Json]


class _Source(NamedTuple):
    """One piece of code to review."""

    name: str
    code: str
    label: str = ""
    unreadable: str | None = None
    may_be_chat: bool = False


def review(text: str = "", data: Json = None, files: Sequence[File] = ()) -> Review:
    """Raises `Stopped` if there is nothing that can be reviewed."""
    attached = [*_from_data(data), *_from_files(files)]
    if len(text) + sum(len(source.code) for source in attached) > MOST_CHARACTERS:
        raise Stopped("error", f"That is too much code for one review: send at most {MOST_CHARACTERS:,} characters.")
    reviewed: list[tuple[str, list[Issue]]] = []
    skipped = []
    for source in (*_from_text(text), *attached):
        code = textwrap.dedent(_normalised(source.code))
        if code.strip() and (parsed := recognise(code, source.label)):
            reviewed.append((source.name, issues_in(parsed)))
        elif not (source.may_be_chat and attached):
            skipped.append(f"{_quoted(source.name)} {_reason(source)}.")
    if not reviewed:
        raise Stopped("error", " ".join(["There is no code to review.", *skipped[:5], _HOW]))

    counts = Counter[str](issue.severity for _, issues in reviewed for issue in issues)
    score = max(0, 100 - sum(_PENALTIES[severity] * count for severity, count in counts.items()))
    listed = [
        issue._asdict() | ({"file": name} if len(reviewed) > 1 else {}) for name, issues in reviewed for issue in issues
    ]
    summary = ", ".join(
        counted(counts[severity], noun)
        for severity, noun in (("error", "error"), ("warning", "warning"), ("info", "note"))
    )
    sections = [f"# Code review: {score}/100", f"{summary}.", *_sections(reviewed, skipped)]
    return Review("\n\n".join(sections), {"score": score, "issues": listed})


def _sections(reviewed: list[tuple[str, list[Issue]]], skipped: list[str]) -> Iterator[str]:
    for name, issues in reviewed:
        if len(reviewed) > 1:
            yield f"## {_quoted(name)}"
        lines = [f"- Line {line}, **{severity}**: {message}" for line, severity, message in issues[:_LISTED]]
        if len(issues) > _LISTED:
            lines.append(f"- And {len(issues) - _LISTED} more, listed in the data.")
        yield "\n".join(lines) or "No issues found."
    if skipped:
        yield "## Not reviewed"
        yield "\n".join(f"- {reason}" for reason in skipped)


def _from_text(text: str) -> Iterator[_Source]:
    found = snippets(_normalised(text)) if text.strip() else []
    for number, (code, label) in enumerate(found, 1):
        if len(found) > 1:
            yield _Source(f"block {number}", code, label)
        else:
            yield _Source("message", code, label, may_be_chat=not label)


def _from_data(data: Json) -> Iterator[_Source]:
    if isinstance(data, dict) and "code" in data:
        code, language = data["code"], data.get("language") or ""
        if not (isinstance(code, str) and isinstance(language, str)):
            raise Stopped("error", 'In the data, "code" and "language" must be strings.')
        yield _Source("data", code, language.strip().lower())


def _from_files(files: Sequence[File]) -> Iterator[_Source]:
    for number, file in enumerate(files, 1):
        name, code = file.name or f"file {number}", file.text
        if file.content is None:
            yield _Source(name, "", unreadable="is a link, and links are not fetched")
        elif code is None or "\0" in code[:100]:
            yield _Source(name, "", unreadable="is not UTF-8 or UTF-16 text")
        else:
            yield _Source(name, code, name.rpartition(".")[2].lower() if "." in name else "")


def _reason(source: _Source) -> str:
    if source.unreadable:
        return source.unreadable
    if not source.code.strip():
        return "is empty"
    if is_other(source.label):
        return f"is in a language that is not supported ({source.label})"
    return "does not look like code in a supported language"


def _normalised(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _quoted(name: str) -> str:
    """As a code span that the name cannot close."""
    return "`" + " ".join(name.replace("`", "'").split())[:200] + "`"
