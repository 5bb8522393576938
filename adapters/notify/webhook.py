"""Posting a notice as the Standard Webhooks specification has it."""

from __future__ import annotations

import base64
import hmac
import os
import time

import msgspec

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.notify.channel import SEND_SECONDS, Letter, Undelivered, Unusable
from isthmus.adapters.notify.wording import summary
from isthmus.gateway.clock import iso
from isthmus.gateway.config.notify import NotifyTarget

_SHORTEST_KEY = 24
_OVERLOADED = (429, 502, 503, 504)
_GONE = 410
_MAKE_ONE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'


class Webhook:
    """The `Channel` of an HTTP address."""

    def __init__(self, target: NotifyTarget, url: str, outbound: Outbound) -> None:
        """Raises `Unusable`."""
        try:
            outbound.check(url, guarded=False)
        except HttpError:
            raise Unusable(f"{target.url_env} is not a valid http or https URL.") from None
        self._url = url
        self._outbound = outbound
        self._keys = _keys_in(target.secret_env) if target.secret_env else []
        self.caution: str | None = None
        if not self._keys:
            self.caution = f'what is sent to {target.url_env} is not signed. Give it a "secret_env".'
        elif min(map(len, self._keys)) < _SHORTEST_KEY:
            self.caution = f"the secret in {target.secret_env} has fewer than {_SHORTEST_KEY} bytes. {_MAKE_ONE}"

    async def send(self, letter: Letter) -> None:
        body = _body(letter)
        headers = {"content-type": "application/json", **self._signed(letter.notice.id, body)}
        try:
            async with self._outbound.request(
                "POST", self._url, headers, body, guarded=False, max_bytes=0, total_seconds=SEND_SECONDS
            ) as response:
                status, retry_after = response.status, response.retry_after
        except HttpError as error:
            raise Undelivered(str(error), overloaded=True) from None
        if not 200 <= status < 300:
            moved = " Redirects are not followed, so use its new address." if 300 <= status < 400 else ""
            raise Undelivered(
                f"It answered with HTTP {status}.{moved}",
                overloaded=status in _OVERLOADED,
                retry_after=retry_after or 0,
                gone=status == _GONE,
            )

    def _signed(self, notice_id: str, body: bytes) -> dict[str, str]:
        """The time is the attempt's, so that a late retry is not taken for a replay."""
        timestamp = str(int(time.time()))
        headers = {"webhook-id": notice_id, "webhook-timestamp": timestamp}
        digests = [hmac.digest(key, f"{notice_id}.{timestamp}.".encode() + body, "sha256") for key in self._keys]
        if digests:
            headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
        return headers


def _body(letter: Letter) -> bytes:
    notice = letter.notice
    data = {**notice.data, "summary": summary(notice), "url": letter.url}
    if letter.text is not None:
        data["text"] = letter.text
    return msgspec.json.encode({"type": notice.type, "timestamp": iso(notice.at), "data": data})


def _keys_in(variable: str) -> list[bytes]:
    """There are several while a secret is being replaced."""
    secrets = [secret.removeprefix("whsec_") for secret in os.environ.get(variable, "").split()]
    if not secrets:
        raise Unusable(f"{variable} is not set. Put the signing secret in it. {_MAKE_ONE}")
    try:
        keys = [base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True) for secret in secrets]
    except ValueError:
        keys = [b""]
    if not all(keys):
        raise Unusable(f"{variable} is not a signing secret, which is whsec_ and then base64. {_MAKE_ONE}")
    return keys
