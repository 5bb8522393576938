"""Markdown that can format text and nothing more: no raw HTML, no images, and links only to the web or to mail."""

import re
from collections.abc import Iterable
from html import escape
from itertools import islice

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline

_SCHEMES = ("http://", "https://", "mailto:")
_TIMES = re.compile(r"(?<=[A-Za-z0-9)%])\*(?=[A-Za-z0-9($€£¥])|(?<=[0-9)])\*\*(?=[0-9(])")
_MARKED_LINE = re.compile(r"^.*[*_`~\\\[&#|].*$", re.MULTILINE)
_MOST_LINES = 200


class Markdown(MarkdownIt):
    """The renderer for agents' text."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True})
        # One long reference, used many times, would make a page a thousand times the size of its text.
        self.enable(["table", "strikethrough"]).disable(["image", "reference"])
        self.core.ruler.push("fit_the_page", _fit_the_page)
        self.inline.ruler.before("emphasis", "times", _times)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_SCHEMES)

    def html(self, text: str) -> str:
        html: str = self.render(text)
        return html


def marked_lines(typed: Iterable[str]) -> list[str]:
    """The lines of what people typed that Markdown might change."""
    found = (line[0].strip() for text in typed for line in _MARKED_LINE.finditer(text))
    # A code fence, or a line of marks alone, is in any Markdown and is nobody's words.
    worded = (line for line in found if not line.startswith("```") and re.search(r"[^\W_]", line))
    return list(islice(worded, _MOST_LINES))


def alters(text: str, html: str, lines: Iterable[str]) -> bool:
    """Whether `text` quotes one of `lines`, and its rendering as `html` no longer has it."""
    return any(line in text and escape(line, quote=False).replace('"', "&quot;") not in html for line in lines)


def _times(state: StateInline, silent: bool) -> bool:
    """An asterisk within a word or a sum, as in `$5*3`, is not emphasis."""
    if not (found := _TIMES.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _fit_the_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        # The content security policy forbids the inline style that aligns a column.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"rel": "noopener noreferrer nofollow", "title": child.attrs["href"]}
