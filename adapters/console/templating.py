"""Filling the templates. Every string that they print is redacted and escaped, unless a filter here has done that."""

from collections.abc import Callable, Iterable, Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from isthmus.adapters.console import wording
from isthmus.adapters.console.invisible import in_order, revealed
from isthmus.adapters.console.markdown import Markdown, alters, marked_lines
from isthmus.gateway.clock import iso
from isthmus.gateway.money import dollars
from isthmus.gateway.service.roles import reads_run, reads_runs, reads_spend
from isthmus.gateway.tasks.parts import File, Text
from isthmus.gateway.tasks.parts import wording as parts_wording

LONGEST = 30_000
"""The characters of one part that a page shows. The rest is in its download."""


class Templates:
    """The console's Jinja environment."""

    def __init__(self, shown: Callable[[str], str]) -> None:
        def clipped(text: str, most: int = LONGEST) -> str:
            # Redacted first: half a key would no longer be recognised.
            text = shown(text)
            return text if len(text) <= most else f"{text[:most]}…"

        markdown = Markdown()

        def formatted(text: str, typed: Iterable[str]) -> Markup | None:
            """None if that would change a person's words which the text quotes."""
            text = clipped(text)
            html = markdown.html(text)
            return None if alters(text, html, typed) else Markup(html)

        self._environment = environment = Environment(
            loader=PackageLoader("isthmus.adapters.console"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            finalize=lambda value: shown(value) if type(value) is str else value,
        )
        environment.globals.update(LONGEST=LONGEST, wording=wording)
        environment.globals.update(reads_run=reads_run, reads_runs=reads_runs, reads_spend=reads_spend)
        environment.tests.update(
            text=lambda part: isinstance(part, Text),
            file=lambda part: isinstance(part, File),
            secretive=lambda text: shown(text) != text,
        )
        environment.filters.update(
            clipped=clipped,
            markdown=formatted,
            marked_lines=lambda texts: marked_lines(map(clipped, texts)),
            wording=parts_wording,
            revealed=lambda text: revealed(shown(text)),
            written=lambda text, most=LONGEST: in_order(clipped(text, most)),
            dollars=dollars,
            cost=wording.cost,
            aligned=wording.aligned,
            iso=iso,
            grouped="{:,}".format,
        )

    def render(self, template: str, values: Mapping[str, object]) -> str:
        return self._environment.get_template(f"{template}.html").render(values)
