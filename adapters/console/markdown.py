"""Markdown that can format text and nothing more: no raw HTML, no images, and links only to the web or to mail."""

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

_SCHEMES = ("http://", "https://", "mailto:")


class Markdown(MarkdownIt):
    """The renderer for agents' text."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True})
        # One long reference, used many times, would make a page a thousand times the size of its text.
        self.enable(["table", "strikethrough"]).disable(["image", "reference"])
        self.core.ruler.push("fit_the_page", _fit_the_page)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_SCHEMES)

    def html(self, text: str) -> str:
        html: str = self.render(text)
        return html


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
