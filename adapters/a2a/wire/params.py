"""Reading the parameters that the versions share."""

from urllib.parse import urlsplit

from isthmus.adapters.a2a.wire.content import MAX_URL, read_message, read_parts, read_role
from isthmus.adapters.a2a.wire.fields import MAX_ID, Fields
from isthmus.adapters.a2a.wire.requests import ProtocolVersion, PushConfig, Send
from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import Message

_MAX_SECRET = 8192
_MAX_USD = 10**9
"""Past this a cap lowers nothing, and would not fit a 64-bit column."""


def caller_message(message: Fields, *, strict: bool) -> Message:
    """Its role is always `user`, so that a caller cannot put words in the agent's mouth."""
    if read_role(message) is None and (strict or message.get("role") is not None):
        raise message.invalid("role", "must be the user's or the agent's role")
    parts = read_parts(message)
    if not parts:
        raise message.invalid("parts", "must have at least one part")
    if strict:
        message.required_line("messageId")
    return read_message(message, "user", parts)


def steering(params: Fields, message: Fields) -> tuple[str | None, int | None]:
    """The skill and the cap that a send asks for. Many clients can set metadata only on the message."""
    skill, caps = None, []
    for metadata in (params.child("metadata"), message.child("metadata")):
        if metadata is None:
            continue
        skill = skill or metadata.line("skill")
        if (amount := metadata.get("maxCostUsd")) is not None:
            if type(amount) not in (int, float) or amount < 0:
                raise metadata.invalid("max_cost_usd", "must be a number of dollars, zero or more")
            caps.append(from_usd(min(amount, _MAX_USD)))
    return skill, min(caps, default=None)


def configured_send(params: Fields, stream: bool, protocol_version: ProtocolVersion) -> Send:
    """A send of 0.2 or later. A client that moves between them gets what it meant from either's settings."""
    message = params.required_child("message")
    settings = params.child("configuration") or Fields({}, "configuration")
    push = settings.child("taskPushNotificationConfig") or settings.child("pushNotificationConfig")
    skill, max_cost = steering(params, message)
    task_id = message.line("taskId")
    return Send(
        caller_message(message, strict=True),
        stream,
        task_id=task_id,
        misplaced_task_id=None if task_id else _misplaced(params, "taskId"),
        context_id=message.line("contextId") or (None if task_id else _misplaced(params, "contextId")),
        blocking=settings.flag("blocking") is not False and not settings.flag("returnImmediately"),
        history_length=settings.count("historyLength"),
        metadata=params.metadata(),
        skill=skill,
        max_cost=max_cost,
        push=push_config(push, protocol_version) if push else None,
        output_modes=settings.lines("acceptedOutputModes"),
    )


def _misplaced(params: Fields, name: str) -> str | None:
    """An id that belongs in the message. No version has it here, so a bad one is ignored like any unknown field."""
    value = params.get(name)
    return value if isinstance(value, str) and 0 < len(value) <= MAX_ID and value.isprintable() else None


def push_config(config: Fields, protocol_version: ProtocolVersion, *, named: bool = True) -> PushConfig:
    url = config.required_line("url", MAX_URL)
    try:
        address = urlsplit(url)
    except ValueError:
        raise config.invalid("url", "is not a valid URL") from None
    if address.scheme not in ("http", "https") or not address.hostname:
        raise config.invalid("url", "must be an http or https URL")
    if "@" in address.netloc:
        raise config.invalid("url", 'must not hold credentials; put them in "authentication"')
    scheme = credentials = None
    if authentication := config.child("authentication"):
        scheme = authentication.line("scheme") or next(iter(authentication.lines("schemes")), None)
        credentials = authentication.line("credentials", _MAX_SECRET)
    config_id = config.line("id") if named else None
    return PushConfig(url, protocol_version, config_id, config.line("token", _MAX_SECRET), scheme, credentials)
