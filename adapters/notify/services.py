"""Sending a notice to Slack, Teams, mail and the like, through Apprise. Importing this module imports it."""

from __future__ import annotations

import asyncio
import logging
import re

import apprise

from isthmus.adapters.notify.channel import SEND_SECONDS, Letter, Undelivered, Unusable
from isthmus.adapters.notify.wording import plain_body, title

_STATUS = re.compile(r"\berror[= ](\d{3})\b")

# Their warnings quote addresses, whole or in part, and an address holds a service's token.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False


class Service:
    """The `Channel` of an Apprise URL."""

    caution: str | None = None

    def __init__(self, variable: str, url: str) -> None:
        """Raises `Unusable`. It is slow, as it loads Apprise's plugins."""
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise Unusable(f"{variable} is neither an http or https address, nor a URL that Apprise can read.")

    async def send(self, letter: Letter) -> None:
        result = await asyncio.to_thread(
            self._apprise.notify,
            plain_body(letter),
            title(letter.notice),
            body_format=apprise.NotifyFormat.TEXT,
            timeout=SEND_SECONDS,
        )
        if not result:
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
            cause = f"It answered with HTTP {status[1]}." if status else "It could not be reached, or did not take it."
            raise Undelivered(cause, overloaded=True)
