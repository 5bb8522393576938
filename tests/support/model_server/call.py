"""What the server needs from each API."""

import json
import secrets

from aiohttp import web

from tests.support.model_server.replies import Fail


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(10)}"


class Call:
    """One HTTP request, read and answered in the words of one API.

    A subclass has `authorize()`, `admit()` (the Request, or Rejected), `begin(reply)` (bills the prompt) and
    `error(fail)`. `whole()` is the body of an answer. The events of a stream come from `opening()`, `steps()` and then
    `closing()` or `overload()`. A step is an event or None, the tokens that it adds, and the Block if it is a delta.
    """

    cloud = None
    counting = False
    id_header = "request-id"
    stream_type = "text/event-stream"

    def __init__(self, server, http):
        self.server, self.http, self.id = server, http, new_id("req")

    @property
    def headers(self):
        return {self.id_header: self.id}

    @property
    def bearer(self):
        scheme, _, token = self.http.headers.get("authorization", "").partition(" ")
        return token if scheme == "Bearer" else None

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()

    def json(self, body, status=200, retry_after=None):
        wait = {} if retry_after is None else {"retry-after": str(retry_after)}
        return web.json_response(body, status=status, headers=self.headers | wait)

    def refuse(self, rejection):
        return self.error(Fail(rejection.status, str(rejection)))
