"""The one step between what a server sends and the SDK's strict models, on every transport."""

import asyncio
import re

from mcp_types import INTERNAL_ERROR, PARSE_ERROR

from isthmus.adapters.mcp.client import repairs
from isthmus.gateway.json import Json

DISCOVER = "server/discover"
MOST_AWAITED = 10_000
"""A server need not answer a canceled request, so the oldest are forgotten."""
_ANSWER = re.compile(r'^\{\s*"(jsonrpc|id|result|error)"', re.MULTILINE)
_ID = re.compile(
    r'^\{(?:\s*"jsonrpc"[^,]*,)?\s*"id"\s*:\s*"?(\d{1,18})|"id"\s*:\s*"?(\d{1,18})"?\s*\}\s*$', re.MULTILINE
)


class Normaliser:
    """Reads one connection's messages as their author meant them."""

    def __init__(self, name: str) -> None:
        self.answered = asyncio.Event()
        """Set at the first answer."""
        self._name = name
        self._awaited: dict[str, tuple[Json, str]] = {}
        """The id and method of each request that has no answer yet."""

    def sent(self, request_id: Json, method: str) -> None:
        self._awaited[str(request_id)] = request_id, method
        if len(self._awaited) > MOST_AWAITED:
            del self._awaited[next(iter(self._awaited))]

    @property
    def probe(self) -> Json:
        """The id of the probe for the newest revision, while it has no answer."""
        return next((each for each, method in self._awaited.values() if method == DISCOVER), None)

    def message(self, given: dict[str, Json], answering: Json = None) -> dict[str, Json] | None:
        """None if it is no message for us. `answering` is the request on whose own stream it came, if any."""
        if "jsonrpc" not in given and not given.keys() <= {"id", "result", "error", "method", "params"}:
            return None
        named = given.get("id")
        named = int(named) if isinstance(named, float) else named
        if "result" in given or given.get("error") is not None:
            if named is None:  # So some programs refuse a method that they do not know.
                named = self.probe
            awaited = self._awaited.pop(str(named if answering is None else answering), None)
            return awaited and self._response(given, *awaited)
        method, params = given.get("method"), given.get("params")
        # A program may log the requests that it gets.
        if not isinstance(method, str) or method in (DISCOVER, "initialize", "tools/list", "tools/call"):
            return None
        message: dict[str, Json] = {"jsonrpc": "2.0", "method": method}
        if type(named) in (int, str):
            message["id"] = named
        return {**message, "params": repairs.params(method, params)} if isinstance(params, dict) else message

    def failure(self, text: str) -> dict[str, Json] | None:
        """For text that is no JSON: an error for the request that it was meant to answer, which would else hang."""
        named = _ANSWER.search(text) and _ID.search(text)
        if named and (awaited := self._awaited.pop(named[1] or named[2], None)):
            return _error(awaited[0], {"code": PARSE_ERROR, "message": "Parse error"})
        return None

    def _response(self, given: dict[str, Json], request_id: Json, method: str) -> dict[str, Json]:
        self.answered.set()
        if given.get("error") or (given.get("error") is not None and "result" not in given):
            return _error(request_id, given["error"])
        return {"jsonrpc": "2.0", "id": request_id, "result": repairs.result(self._name, method, given["result"])}


def _error(request_id: Json, given: Json) -> dict[str, Json]:
    error = given if isinstance(given, dict) else {"message": given}
    code = str(error.get("code"))
    repaired = {
        "code": int(code) if re.fullmatch(r"-?[0-9]{1,18}", code) else INTERNAL_ERROR,
        "message": repairs.as_text(error.get("message") or given),
        "data": error.get("data"),
    }
    return {"jsonrpc": "2.0", "id": request_id, "error": repaired}
