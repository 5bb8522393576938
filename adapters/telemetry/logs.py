"""Log lines, as text or JSON: each with its task's id, and with keys and tokens taken out."""

from __future__ import annotations

import json
import logging
from contextvars import ContextVar

from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import iso
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.home.live import Home
from isthmus.gateway.money import caveats, dollars
from isthmus.gateway.storage.tasks import Change
from isthmus.gateway.tasks.events import Output, Received, Status
from isthmus.gateway.tasks.parts import text_of

log = logging.getLogger(__name__)

current_task: ContextVar[str | None] = ContextVar("current_task", default=None)
"""Gives an id also to the lines that an agent's own code logs."""


class Formatter(logging.Formatter):
    """Formats and redacts each line by the home's current settings."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def format(self, record: logging.LogRecord) -> str:
        time, text = iso(int(record.created * 1000)), record.getMessage()
        task_id = getattr(record, "task_id", None) or current_task.get()
        fields = getattr(record, "audited", None)
        error = self.formatException(record.exc_info) if record.exc_info else ""
        if fields is None:
            redactor = Redactor(held_secrets(self._home.catalog))
            text, error = redactor.text(text)[0], redactor.text(error)[0]
        if self._home.catalog.settings.log.format == "json":
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": text}
            more = {"task_id": task_id, "error": error, **(fields or {})}
            return json.dumps(line | {key: value for key, value in more.items() if value not in (None, "")})
        whole = f"{time} {record.levelname} {f'[{task_id}] ' if task_id else ''}{text}\n{error}".rstrip()
        # Later lines are indented, so that nothing that is logged can pass for an entry of its own.
        return "\n    ".join(line if line.isprintable() else repr(line)[1:-1] for line in whole.splitlines())


def log_record(record: Record) -> None:
    """What an operator would want to see go by. The audit trail has the rest."""
    detail = record.detail
    match record.kind:
        case "ended" if record.task_id == record.root_id:
            text = f"{detail['state']} ({detail['stop_reason']}), {detail['elapsed_ms']} ms, {dollars(detail['cost'])}"
            text += caveats(detail.get("presumed", 0), detail.get("unmetered", False))
        case "paused":
            text = f"waits for an {detail['waiting_for']}"
        case "decided":
            text = f"{'approved' if detail['approved'] else 'refused'} by {detail['by']}"
        case "flagged":
            text = f"{detail['guard']} found ({detail['rule']}): {detail['action']}"
        case "call_failed":
            how = f"HTTP {detail['status']}" if detail["status"] else "no whole answer"
            text = f"a call to {detail['model']} failed ({how}; request id {detail['request_id'] or 'unknown'})"
        case "recovered":
            text = "taken over from a process that went silent"
        case _:
            return
    if log.isEnabledFor(logging.INFO):
        fields = {"event": record.kind, "caller": record.caller, "agent": record.agent, **detail}
        fields.pop("note", None)  # A person typed it, and these lines are not redacted.
        log.info(
            "%s for %s: %s", record.agent, record.caller, text, extra={"task_id": record.task_id, "audited": fields}
        )


def log_text(change: Change) -> None:
    """For `log.message_text`."""
    for task_id, entry in change.entries:
        match entry.event:
            case Received(message=message):
                log.info("received: %s", message.text, extra={"task_id": task_id})
            case Status(message=said) if said:
                log.info("said: %s", said.text, extra={"task_id": task_id})
            case Output(artifact=artifact):
                log.info("%s: %s", artifact.id, text_of(artifact.parts), extra={"task_id": task_id})
