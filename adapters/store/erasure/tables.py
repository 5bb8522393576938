"""What becomes of each table when a caller is forgotten. A test fails for a table that is in neither list."""

ERASED = frozenset(
    {
        "audit",
        "event_pieces",
        "events",
        "holds",
        "inbox",
        "model_calls",
        "notes",
        "sealed",
        "search_queue",
        "search_terms",
        "serial_queue",
        "task_keys",
        "tasks",
        "webhooks",
    }
)
"""The caller's rows are deleted, or in `audit` their free text. PostgreSQL then rewrites each of these."""

_SPEND = "Amounts and names, which budgets and reports go on counting"
_ACCESS = "Who may call, which `isthmus token revoke` ends"
_NOBODYS = "Nothing of any caller"

KEPT = {
    "accounts": _SPEND,
    "charges": _SPEND,
    "unmetered": _SPEND,
    "grant_secrets": _ACCESS,
    "grants": _ACCESS,
    "oauth_clients": _ACCESS,
    "tokens": _ACCESS,
    "audit_ends": _NOBODYS,
    "cards": _NOBODYS,
    "facts": _NOBODYS,
    "notify_targets": _NOBODYS,
    "public_keys": _NOBODYS,
    "search_backfill": _NOBODYS,
    "notices": "Names and ids. Any text is read from the task when a notice is sent.",
    "requests": "The times of the last minute's requests",
    "runs": "Only unfinished runs, and the caller's are canceled first",
}
"""What each holds, which is why it stays."""
