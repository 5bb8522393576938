"""The routes of 1.0 HTTP+JSON."""

from isthmus.adapters.a2a.wire.requests import Operation

ROUTES: tuple[tuple[str, str, Operation], ...] = (
    ("POST", "/message:send", "send"),
    ("POST", "/message:stream", "stream"),
    ("POST", "/tasks/{id}:cancel", "cancel"),
    # The specification's text says POST and its protobuf says GET.
    ("POST", "/tasks/{id}:subscribe", "subscribe"),
    ("GET", "/tasks/{id}:subscribe", "subscribe"),
    ("GET", "/tasks/{id}", "get"),
    ("GET", "/tasks", "list"),
    ("POST", "/tasks/{taskId}/pushNotificationConfigs", "set_push"),
    ("GET", "/tasks/{taskId}/pushNotificationConfigs", "list_push"),
    ("GET", "/tasks/{taskId}/pushNotificationConfigs/{id}", "get_push"),
    ("DELETE", "/tasks/{taskId}/pushNotificationConfigs/{id}", "delete_push"),
    ("GET", "/extendedAgentCard", "card"),
)
"""Method, path and operation, in the order in which they must be matched."""
