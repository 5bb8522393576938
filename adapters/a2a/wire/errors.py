"""A2A's errors, and which of them each of the core's refusals is."""

from enum import Enum

from isthmus.gateway import errors
from isthmus.gateway.errors import Refusal


class Fault(Enum):
    """Each is its JSON-RPC code, HTTP status and google.rpc status. Its name is 1.0's `reason`."""

    PARSE_ERROR = -32700, 400, "INVALID_ARGUMENT"
    INVALID_REQUEST = -32600, 400, "INVALID_ARGUMENT"
    METHOD_NOT_FOUND = -32601, 404, "NOT_FOUND"
    INVALID_PARAMS = -32602, 400, "INVALID_ARGUMENT"
    INTERNAL_ERROR = -32603, 500, "INTERNAL"
    TASK_NOT_FOUND = -32001, 404, "NOT_FOUND"
    TASK_NOT_CANCELABLE = -32002, 400, "FAILED_PRECONDITION"
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003, 400, "FAILED_PRECONDITION"
    UNSUPPORTED_OPERATION = -32004, 400, "FAILED_PRECONDITION"
    CONTENT_TYPE_NOT_SUPPORTED = -32005, 400, "INVALID_ARGUMENT"
    EXTENSION_SUPPORT_REQUIRED = -32008, 400, "FAILED_PRECONDITION"
    VERSION_NOT_SUPPORTED = -32009, 400, "FAILED_PRECONDITION"
    # A2A leaves the codes of the rest to the server.
    UNAUTHENTICATED = -32000, 401, "UNAUTHENTICATED"
    PERMISSION_DENIED = -32000, 403, "PERMISSION_DENIED"
    AGENT_NOT_FOUND = -32000, 404, "NOT_FOUND"
    TOO_LARGE = -32600, 413, "INVALID_ARGUMENT"
    RATE_LIMITED = -32000, 429, "RESOURCE_EXHAUSTED"
    UNAVAILABLE = -32603, 503, "UNAVAILABLE"

    def __init__(self, code: int, http_status: int, rpc_status: str) -> None:
        self.code = code
        self.http_status = http_status
        self.rpc_status = rpc_status


class ProtocolError(Refusal):
    """A refusal for which the core has no word, such as an unknown method."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


_FAULTS: dict[type, Fault] = {
    errors.Invalid: Fault.INVALID_PARAMS,
    errors.TooLarge: Fault.TOO_LARGE,
    errors.Unauthenticated: Fault.UNAUTHENTICATED,
    errors.Forbidden: Fault.PERMISSION_DENIED,
    errors.UnknownAgent: Fault.AGENT_NOT_FOUND,
    errors.UnknownTask: Fault.TASK_NOT_FOUND,
    errors.WrongState: Fault.UNSUPPORTED_OPERATION,
    errors.NotCancelable: Fault.TASK_NOT_CANCELABLE,
    errors.RateLimited: Fault.RATE_LIMITED,
    errors.Unavailable: Fault.UNAVAILABLE,
}


def fault_of(refusal: Refusal) -> Fault:
    if isinstance(refusal, ProtocolError):
        return refusal.fault
    return next((_FAULTS[kind] for kind in type(refusal).__mro__ if kind in _FAULTS), Fault.INTERNAL_ERROR)


def error_details(fault: Fault) -> list[dict[str, str]]:
    """How 1.0 tells apart errors that share a status."""
    return [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": fault.name, "domain": "a2a-protocol.org"}]
