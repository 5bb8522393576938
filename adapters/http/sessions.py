"""Who is signed in at a browser. Pages that use this are `OpenRoute`s, since a cookie never passes the gate."""

from typing import Protocol

from starlette.requests import HTTPConnection

from isthmus.gateway.identity.callers import Caller


class Sessions(Protocol):
    """What a page needs of browser sign-in."""

    async def caller(self, request: HTTPConnection) -> Caller | None:
        """The gate then ends this request, stream or not, if the session ends first."""

    def csrf_token(self, request: HTTPConnection) -> str:
        """For each form of a page that is shown to this session."""

    def check_csrf(self, request: HTTPConnection, submitted: str | None) -> None:
        """Raises `Forbidden`."""

    def sign_in_url(self, request: HTTPConnection, next_path: str) -> str:
        """`next_path` is below the gateway's base URL, such as `/console/runs?state=failed`."""

    def sign_out_url(self, request: HTTPConnection) -> str:
        """Takes a POST with the CSRF token in the form field `csrf`."""

    def accounts_url(self, request: HTTPConnection) -> str:
        """The page of a person's own accounts."""
