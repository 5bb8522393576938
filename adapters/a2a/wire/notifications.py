"""What is posted to a webhook."""

import msgspec

from isthmus.adapters.a2a.wire.requests import OLDER, PushConfig
from isthmus.adapters.a2a.wire.versions import CODECS
from isthmus.gateway.tasks.task import TaskView


def notification(config: PushConfig, view: TaskView) -> tuple[dict[str, str], bytes]:
    """The headers and body that tell a webhook how the task stands, in the version that registered it.

    It is the whole task, less its history, so a receiver that misses or repeats one has lost nothing.
    """
    headers = {"Content-Type": "application/json" if config.protocol_version in OLDER else "application/a2a+json"}
    if config.token:
        headers["X-A2A-Notification-Token"] = config.token
    if config.credentials:
        headers["Authorization"] = f"{config.scheme or 'Bearer'} {config.credentials}"
    return headers, msgspec.json.encode(CODECS[config.protocol_version].sent(view, 0))
