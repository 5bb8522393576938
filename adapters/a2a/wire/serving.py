"""An incoming request on each binding, and the envelope of its answer.

call = JsonRpcCall(version)
try:
    request = call.read(body, max_depth)
    ...
    return call.reply(call.codec.sent(view, request.history_length))
except Refusal as refusal:
    status, headers, body = call.failure(refusal)
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from isthmus.adapters.a2a.wire.codec import Codec, Object
from isthmus.adapters.a2a.wire.errors import Fault, ProtocolError, error_details, fault_of
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.adapters.a2a.wire.requests import OLDER, Operation, Request
from isthmus.adapters.a2a.wire.versions import CODECS, METHODS, supported_version
from isthmus.adapters.http.retry_after import header_for
from isthmus.gateway.errors import Invalid, Refusal, TooLarge
from isthmus.gateway.json import Json, encode, loads

# Proxies and HTTP clients act on these, so they keep their status even over JSON-RPC.
_HTTP_FAULTS = frozenset(
    {
        Fault.UNAUTHENTICATED,
        Fault.PERMISSION_DENIED,
        Fault.AGENT_NOT_FOUND,
        Fault.TOO_LARGE,
        Fault.RATE_LIMITED,
        Fault.UNAVAILABLE,
    }
)


class Failure(NamedTuple):
    """An error as an HTTP response."""

    status: int
    headers: dict[str, str]
    """`Retry-After`, where it applies. `WWW-Authenticate` is the server's to add."""
    body: bytes
    """Also the data of the event with which a stream reports an error."""


class Call(ABC):
    """One request. Every body is `application/json`, on one line. `failure` works before `read`, too."""

    codec: Codec
    """Writes results in the version that asked. Known once `read` has returned."""

    @abstractmethod
    def read(self, body: bytes, max_depth: int) -> Request:
        """What is being asked. Raises a `Refusal`, to be answered with `failure`."""

    def reply(self, result: Json) -> bytes:
        """The body of a success, or the data of one event."""
        return encode(result)

    def failure(self, refusal: Refusal) -> Failure:
        status, body = self._error(refusal, fault_of(refusal))
        return Failure(status, header_for(refusal, status), msgspec.json.encode(body))

    @abstractmethod
    def _error(self, refusal: Refusal, fault: Fault) -> tuple[int, Object]: ...


class JsonRpcCall(Call):
    """JSON-RPC of any version. `version` is the `A2A-Version` header or query parameter."""

    def __init__(self, version: str | None = None) -> None:
        self._version = version
        self._id: Json = None
        self._enveloped = True
        asked = supported_version(version or "")
        self.codec = CODECS[asked if asked and asked not in OLDER else "0.3"]

    def read(self, body: bytes, max_depth: int) -> Request:
        return self._open(_parsed(body, max_depth))

    def _open(self, envelope: Json) -> Request:
        if isinstance(envelope, list):
            raise ProtocolError(Fault.INVALID_REQUEST, "Batches are not supported: send one request at a time.")
        if not isinstance(envelope, dict):
            raise ProtocolError(Fault.INVALID_REQUEST, "A JSON-RPC request must be an object.")
        # Every A2A method has an answer, and real clients that send no id still wait for it.
        request_id = envelope.get("id")
        if request_id is not None and type(request_id) not in (str, int, float):
            raise ProtocolError(Fault.INVALID_REQUEST, '"id" must be a string, a number or null.')
        self._id = request_id
        if envelope.get("jsonrpc") != "2.0":
            raise ProtocolError(Fault.INVALID_REQUEST, '"jsonrpc" must be "2.0".')
        method = envelope.get("method")
        if not isinstance(method, str) or not method:
            raise ProtocolError(Fault.INVALID_REQUEST, '"method" must be the name of a method.')
        if method not in METHODS:
            hint = (
                "To send a message, use SendMessage, message/send or tasks/send. "
                "To stream the answer, use SendStreamingMessage, message/stream or tasks/sendSubscribe."
            )
            raise ProtocolError(Fault.METHOD_NOT_FOUND, f'There is no method "{method[:100]}". {hint}')
        self.codec, operation = METHODS[method]
        _check_version(self._version)
        params = envelope.get("params")
        return self.codec.request(operation, Fields({} if params is None else params, "params"))

    def reply(self, result: Json) -> bytes:
        return super().reply({"jsonrpc": "2.0", "id": self._id, "result": result} if self._enveloped else result)

    def _error(self, refusal: Refusal, fault: Fault) -> tuple[int, Object]:
        error = self.codec.error(refusal)
        if not self._enveloped:
            return fault.http_status, {"error": error}
        return fault.http_status if fault in _HTTP_FAULTS else 200, {"jsonrpc": "2.0", "id": self._id, "error": error}


class PlainCall(JsonRpcCall):
    """A plain route. `task_id` is from its path, if it has one there.

    python-a2a posts JSON-RPC to these routes, so a body with an envelope is read and answered as JSON-RPC.
    """

    def __init__(self, operation: Operation, task_id: str | None = None) -> None:
        super().__init__()
        self.codec, self._enveloped = CODECS["plain"], False
        self._operation: Operation = operation
        self._task_id = task_id

    def read(self, body: bytes, max_depth: int) -> Request:
        bodiless = self._task_id is not None or self._operation == "card"
        value = {"id": self._task_id} if bodiless else _parsed(body, max_depth)
        if isinstance(value, dict) and "jsonrpc" in value:
            self._enveloped = True
            return self._open(value)
        return self.codec.request(self._operation, Fields(value, "request"))


class RestCall(Call):
    """1.0 HTTP+JSON. `path` holds the parameters of the route, as named in `rest.ROUTES`."""

    def __init__(
        self, operation: Operation, path: Mapping[str, str], query: Mapping[str, str], version: str | None = None
    ) -> None:
        self.codec = CODECS["1.0"]
        self._operation: Operation = operation
        self._path = path
        self._query = query
        self._version = version

    def read(self, body: bytes, max_depth: int) -> Request:
        _check_version(self._version)
        sent = Fields(_parsed(body, max_depth), "request").raw if body else {}
        return self.codec.request(self._operation, Fields({**self._query, **sent, **self._path}, "request"))

    def _error(self, refusal: Refusal, fault: Fault) -> tuple[int, Object]:
        error = {"code": fault.http_status, "status": fault.rpc_status, "message": str(refusal)}
        return fault.http_status, {"error": {**error, "details": error_details(fault)}}


def _parsed(body: bytes, max_depth: int) -> Json:
    try:
        return loads(body, max_depth)
    except TooLarge:
        raise
    except Invalid as error:
        raise ProtocolError(Fault.PARSE_ERROR, str(error)) from None


def _check_version(version: str | None) -> None:
    if version and supported_version(version) is None:
        raise ProtocolError(Fault.VERSION_NOT_SUPPORTED, "That A2A-Version is not supported: use 1.0, 0.3, 0.2 or 0.1.")
