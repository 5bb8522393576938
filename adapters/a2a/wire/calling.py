"""Requests to a remote agent."""

from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Struct, field

from isthmus.adapters.a2a.wire.errors import Fault, ProtocolError
from isthmus.adapters.a2a.wire.extensions import headers_for
from isthmus.adapters.a2a.wire.fields import present
from isthmus.adapters.a2a.wire.requests import OLDER, Cancel, Get, Operation, ProtocolVersion, Send, Subscribe
from isthmus.adapters.a2a.wire.rest import ROUTES
from isthmus.adapters.a2a.wire.v01 import with_fasta2a_files
from isthmus.adapters.a2a.wire.versions import CODECS
from isthmus.gateway.tasks.parts import new_id

Binding = Literal["JSONRPC", "HTTP+JSON"]

_REST = {operation: (method, path) for method, path, operation in reversed(ROUTES)}
_PLAIN: Mapping[Operation, tuple[str, str]] = {
    "send": ("POST", "/tasks/send"),
    "stream": ("POST", "/tasks/sendSubscribe"),
    "get": ("GET", "/tasks/{id}"),
}


class Interface(Struct, frozen=True):
    """One way to reach an agent. HTTP+JSON goes with 1.0 or the plain dialect, and JSON-RPC with any but plain."""

    url: str
    binding: Binding
    protocol_version: ProtocolVersion = field(name="generation")
    tenant: str | None = None
    extensions: tuple[str, ...] = ()
    """Those to ask for in every request about one task."""


class HttpRequest(NamedTuple):
    """A request, encoded and ready to send."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


def http_request(interface: Interface, request: Send | Get | Cancel | Subscribe) -> HttpRequest:
    """What to send, less credentials. Raises `ProtocolError` for a cancel or a subscribe in the plain dialect.

    In 0.1 and plain, a send with no task id or alias names its task after its message.
    """
    codec = CODECS[interface.protocol_version]
    operation: Operation
    if isinstance(request, Send):
        operation, params = "stream" if request.stream else "send", codec.send_params(request)
        if interface.protocol_version == "0.1":
            with_fasta2a_files({"status": {"message": params["message"]}})
    elif isinstance(request, Get):
        operation, params = "get", present(id=request.task_id, historyLength=request.history_length)
    else:
        operation, params = "cancel" if isinstance(request, Cancel) else "subscribe", {"id": request.task_id}
    headers = {"Accept": "text/event-stream" if operation in ("stream", "subscribe") else "application/json"}
    if interface.protocol_version not in OLDER:
        headers["A2A-Version"] = interface.protocol_version
    headers |= headers_for((*interface.extensions, *(request.message.extensions if isinstance(request, Send) else ())))
    with_body = headers | {"Content-Type": "application/json"}

    if interface.binding == "JSONRPC":
        name = next(name for name, named in codec.methods.items() if named == operation)
        params |= present(tenant=interface.tenant)
        envelope = {"jsonrpc": "2.0", "id": new_id(), "method": name, "params": params}
        return HttpRequest("POST", interface.url, with_body, msgspec.json.encode(envelope))

    routes = _PLAIN if interface.protocol_version == "plain" else _REST
    if operation not in routes:
        raise ProtocolError(Fault.UNSUPPORTED_OPERATION, f"The agent's dialect of A2A has no way to {operation}.")
    method, path = routes[operation]
    if "{id}" in path:
        path = path.format(id=quote(params.pop("id"), safe=""))
    if interface.tenant:
        path = f"/{quote(interface.tenant, safe='')}{path}"
    base = urlsplit(interface.url)
    url = base._replace(path=base.path.rstrip("/") + path)
    if method == "GET":
        query = "&".join(filter(None, (base.query, urlencode(params))))
        return HttpRequest(method, url._replace(query=query).geturl(), headers, None)
    return HttpRequest(method, url.geturl(), with_body, msgspec.json.encode(params))
