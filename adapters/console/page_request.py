"""One request from somebody who has been let in."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from isthmus.adapters.console.drafts import Drafts
from isthmus.adapters.http.bodies import status_of
from isthmus.adapters.http.sessions import Sessions
from isthmus.adapters.http.site import base_url
from isthmus.gateway.errors import Refusal
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.service.approvals import Pending
from isthmus.gateway.service.people import People
from isthmus.gateway.service.review import Review

if TYPE_CHECKING:
    from isthmus.adapters.console.templating import Templates


@dataclass(frozen=True)
class Resources:
    """What the console needs besides the gateway."""

    sessions: Sessions
    drafts: Drafts
    people: People
    review: Review


@dataclass
class PageRequest:
    """What a page's handler is given: the viewer, the form, and ways to answer."""

    gateway: Gateway
    resources: Resources
    templates: Templates
    request: Request
    viewer: Caller
    signed_in: bool
    """False for a Bearer token, which can read pages but not send their forms."""
    form: dict[str, str] = field(default_factory=dict)
    restored: bool = False
    """`form` is a draft that is offered again, and was not sent with this request."""

    @property
    def base(self) -> str:
        return base_url(self.request, self.gateway.settings)

    @property
    def review(self) -> Review:
        return self.resources.review

    def param(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def url(self, *segments: object, **query: object) -> str:
        """The path of a console page. Empty query values are left out."""
        path = "".join(f"/{quote(str(segment), safe='')}" for segment in segments)
        search = urlencode({name: value for name, value in query.items() if value})
        return f"{urlsplit(self.base).path}/console{path}{'?' if search else ''}{search}"

    def redirect(self, *segments: object, **query: object) -> Response:
        return RedirectResponse(self.url(*segments, **query), 303)

    async def pending(self) -> list[Pending]:
        """What the viewer may decide, oldest first."""
        return [] if self.viewer.role else await self.gateway.approvals.list(self.viewer)

    async def names(self, people: Iterable[Caller | str]) -> dict[str, str]:
        """The name to show for each caller who has one. A `Caller` brings its own."""
        callers = [*people, self.viewer]
        known = {each.name: each.display_name for each in callers if isinstance(each, Caller) and each.display_name}
        bare = (each for each in callers if isinstance(each, str) and each not in known)
        return known | await self.resources.people.names(bare)

    async def render(
        self, template: str, refusal: Refusal | None = None, people: Iterable[Caller | str] = (), **values: object
    ) -> Response:
        """With a `refusal`, the page says what was refused, and its forms still hold what was sent.

        `people` are those whom the page names.
        """
        sessions, request = self.resources.sessions, self.request
        if "pending" not in values:
            values["pending"] = await self.pending()
        values |= {
            "viewer": self.viewer,
            "names": await self.names(people),
            "url": self.url,
            "accounts_url": sessions.accounts_url(request),
            "sign_in_url": sessions.sign_in_url(request, "/console"),
            "form": self.form,
            "restored": self.restored,
            "refusal": refusal,
            "problems": self.gateway.home.problems,
            "csrf": sessions.csrf_token(request) if self.signed_in else "",
            "once": self._ticket() if self.signed_in else "",
            "sign_out": sessions.sign_out_url(request) if self.signed_in else "",
            # A page whose address was typed, or opened from another program, follows no click on this window.
            "after_a_click": request.headers.get("sec-fetch-site") != "none",
        }
        # A long run is a lot of text to redact and render, and calls must not queue behind it.
        html = await asyncio.to_thread(self.templates.render, template, values)
        return HTMLResponse(html, status_of(refusal) if refusal else 200)

    def _ticket(self) -> str:
        """A form that is offered again keeps its ticket, so that it still acts only once."""
        drafts, sent = self.resources.drafts, self.form.get("once", "")
        ticket = drafts.read(sent)
        return sent if ticket and ticket.viewer == self.viewer.name else drafts.issue(self.viewer.name)
