"""A notice in words, for people."""

from __future__ import annotations

import re

from isthmus.adapters.notify.channel import Letter
from isthmus.gateway.money import dollars, from_usd
from isthmus.gateway.storage.notices import Notice

TRIAL = "notification.trial"
_TITLES = {
    "approval.waiting": "An approval is waiting",
    "approval.decided": "An approval was decided",
    "budget.warning": "A budget is running out",
    "budget.spent": "A budget is spent",
    "run.failed": "A run failed",
    "guard.blocked": "A guard blocked some text",
    "remote.down": "A remote is down",
    "config.broken": "An edit was not taken",
    TRIAL: "A trial notification",
}
_ACTIVE = re.compile(r"(?<!\w)@|@(?=everyone|here)|\](?=\()|<(?=[!#@]|at>)", re.IGNORECASE)
"""Where a chat service would begin a mention or a disguised link, even in what it was given as plain text."""


def title(notice: Notice) -> str:
    return f"Isthmus: {_TITLES[notice.type]}"


def summary(notice: Notice) -> str:
    data = notice.data
    agent, caller = f'"{data.get("agent")}"', data.get("caller")
    match notice.type:
        case "approval.waiting":
            return f"{agent} waits for approval, in a run of {caller}."
        case "approval.decided":
            return f"{data['by']} {'approved' if data['approved'] else 'refused'} {agent}, in a run of {caller}."
        case "budget.warning":
            return f"{dollars(from_usd(data['spent_usd']))} has been spent of {_budget(notice)}."
        case "budget.spent":
            return f"{agent} was stopped for {caller}: too little is left of {_budget(notice)}."
        case "run.failed":
            return f"{agent} failed for {caller} ({data['stop_reason']})."
        case "guard.blocked":
            return f"{data['where']} was blocked ({data['rule']}), in a call of {caller} to {agent}."
        case "remote.down":
            return f"{agent} cannot be used. {data['cause']}"
        case "config.broken":
            return f"The last good files stay in use. `isthmus check` explains {', '.join(data['places'])}."
    return "Notifications reach this address."


def _budget(notice: Notice) -> str:
    data = notice.data
    if data["limit_usd"] is None:
        return "a budget"
    limit = dollars(from_usd(data["limit_usd"]))
    return f"the budget of {limit} per {data['period']} for {data['whose']} ({data['source']})"


def plain_body(letter: Letter) -> str:
    """The link comes before any message text, since a service may cut the end off."""
    lines = [_inert(summary(letter.notice)), letter.url]
    if letter.notice.data.get("last"):
        lines.append("More like this, in the next few minutes, will not be sent.")
    if letter.text:
        lines.append(f"Text: {_inert(letter.text)}")
    return "\n".join(lines)


def _inert(text: str) -> str:
    """One line, so that it cannot pass for ours, in which a space of no width breaks up what would act."""
    line = "".join(char if char.isprintable() else " " for char in text)
    return _ACTIVE.sub("\\g<0>\u200b", line)
