"""States, reasons and quantities in the words that the console uses for them."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from types import MappingProxyType

from isthmus.gateway.clock import DAY, HOUR, MINUTE, SECOND, iso, now
from isthmus.gateway.json import Json
from isthmus.gateway.money import DOLLAR, dollars
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.events import Approval
from isthmus.gateway.tasks.parts import Data, File, Part
from isthmus.gateway.tasks.states import State, StopReason
from isthmus.gateway.tasks.task import Task

STATES = {
    State.WORKING: ("Running", "busy"),
    State.INPUT_REQUIRED: ("Waiting", "wait"),
    State.AUTH_REQUIRED: ("Needs sign-in", "wait"),
    State.COMPLETED: ("Completed", "good"),
    State.FAILED: ("Failed", "bad"),
    State.REJECTED: ("Rejected", "bad"),
    State.CANCELED: ("Canceled", "idle"),
    State.SUBMITTED: ("Submitted", "busy"),
}
REASONS: dict[StopReason, str] = {
    "done": "Answered",
    "truncated": "Cut short by the card's max_tokens",
    "keyword": "Ended on its keyword",
    "consensus": "Every member agreed",
    "judge": "The judge ended it",
    "max_turns": "Used all its turns",
    "stalled": "The conversation stalled",
    "cost_cap": "Reached its cost cap",
    "budget": "Out of budget",
    "run_limit": "Reached a run limit",
    "guard": "Stopped by a guard",
    "denied": "Not allowed",
    "refusal": "The model refused",
    "error": "Hit an error",
    "canceled": "Canceled",
}
SUBJECTS = {"call": "Call to", "sign_off": "Sign off the result of", "limit": "Raise a limit for"}
GUARDS = {"injection": "Prompt injection", "secret": "Secret", "canary": "Prompt leak"}
ACTIONS = {"block": ("Blocked", "bad"), "flag": ("Flagged", "wait"), "redact": ("Redacted", "idle")}
UNITS = {"cost": ("dollars", DOLLAR), "seconds": ("seconds", SECOND), "tokens": ("tokens", 1), "turns": ("turns", 1)}
_STOPPER = re.compile(
    r"(?:^Canceled by |was not approved: |was not signed off: |asked for more, )(\S+)(?:\.$| refused)"
)


def state(task: Task, root: Task | None = None) -> tuple[str, str]:
    """A label and its tone. A child stays `working` in the store while its run is paused."""
    if root and root.state.paused and task.state.running:
        return "Paused", "wait"
    if task.state is State.INPUT_REQUIRED and (waiting := task.status.waiting):
        return ("Needs approval" if waiting.approval else "Needs an answer"), "wait"
    return STATES[shown_state(task)]


def shown_state(task: Task) -> State:
    """A task that hit an error before any work is `rejected` on the wire. To an operator, it has failed."""
    return State.FAILED if task.state is State.REJECTED and task.status.stop_reason == "error" else task.state


def note(task: Task, names: Mapping[str, str] = MappingProxyType({})) -> str:
    """Why it waits or stopped, or its latest progress. `names` may have the name of whoever it was `stopped_by`."""
    status = task.status
    if status.waiting and status.waiting.approval:
        return status.waiting.approval.reason
    if status.message and status.is_turn:
        return f"{(status.message.metadata or {})['speaker']} spoke last."
    text = status.message.text if status.message else ""
    for person in names.keys() & stopped_by(task):
        text = text.replace(person, f"{names[person]} ({person})", 1)
    return text


def stopped_by(task: Task) -> list[str]:
    """The caller who canceled the task or refused its request, if its last status names one."""
    status = task.status
    if status.message is None or status.stop_reason not in ("canceled", "denied", "cost_cap", "run_limit"):
        return []
    return _STOPPER.findall(status.message.text)[:1]


def grant(approval: Approval) -> tuple[str, str]:
    """What approving adds to a limit, and the unit of that."""
    unit, size = UNITS[approval.limit or "cost"]
    return f"{Decimal(approval.grant) / size:f}", unit


def granted(approval: Approval, amount: int) -> str:
    unit, size = UNITS[approval.limit or "cost"]
    return dollars(amount) if unit == "dollars" else f"{Decimal(amount) / size:,f} {unit}"


def source(part: Part) -> str | None:
    """A part as text, unless it is a file that has none."""
    return indented(part.data) if isinstance(part, Data) else part.text


def indented(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def file_note(file: File) -> str:
    if file.content is None:
        return "not fetched"
    count = len(file.content)
    return (
        counted(count, "byte") if count < 1000 else f"{count / 1e3:.0f} kB" if count < 1e6 else f"{count / 1e6:.1f} MB"
    )


def cost(amount: int) -> str:
    """To the cent from a dollar up, and below that to a hundredth of one, unless that would read as nothing."""
    return dollars(round(amount, -7 if amount >= DOLLAR else -5) or amount)


def aligned(amount: int) -> str:
    """For a column, where the points must line up."""
    return f"${Decimal(amount) / DOLLAR:,.4f}" if amount else "–"


def duration(length: int) -> str:
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if length >= size:
            return f"{length // size} {unit}"
    return f"{length / SECOND:.1f} s" if length >= SECOND else f"{length} ms"


def ago(at: int) -> str:
    age = now() - at
    return "just now" if age < MINUTE else f"{duration(age)} ago" if age < 7 * DAY else iso(at)[:10]


def moment(at: int) -> str:
    return f"{iso(at)[:16].replace('T', ' ')} UTC"


def share(amount: int, whole: int) -> float:
    """A percentage, for drawing: never past the end of its bar."""
    return round(min(amount / whole, 1) * 100, 2) if whole else 100.0 if amount else 0.0
