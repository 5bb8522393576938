"""The few places in audit records that hold free text: what a caller typed, or what was written about their runs."""

from msgspec.structs import replace

from isthmus.gateway.audit.records import Record

ERASED = "[erased]"

_FREE_TEXT = {
    "charged": ("label",),
    "decided": ("note",),
    "refused": ("reason", "model", "route", "address"),
    "remote_down": ("cause",),
}


def concerns(record: Record, caller: str) -> bool:
    """Whether it is about the caller, or is their decision about somebody else's run."""
    return record.caller == caller or (record.kind == "decided" and record.detail.get("by") == caller)


def without_text(record: Record) -> Record:
    erased = {key: ERASED for key in _FREE_TEXT.get(record.kind, ()) if record.detail.get(key)}
    typed = record.kind == "refused" and record.agent and record.task_id is None
    return replace(record, agent=ERASED if typed else record.agent, detail=record.detail | erased)
