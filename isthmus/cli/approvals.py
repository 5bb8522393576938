"""`isthmus approvals`."""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from isthmus.cli.opening import HomeOption, JsonOption, operating, operator
from isthmus.loop import execute
from isthmus.terminal import print_json, say

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]
NoteOption = Annotated[str | None, typer.Option(help="A reason, for the audit trail and for the caller.")]


def _lines(part: dict[str, Any], *, prose: bool) -> list[str]:
    """A call is shown as JSON, and a result's text as marked lines. Whatever would not be seen is escaped."""
    import json

    if prose and part["type"] == "text":
        lines = [*(f"| {line}" for line in part["text"].split("\n")), ""]
    else:
        lines = [json.dumps(part, ensure_ascii=False)]
    return ["".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in line) for line in lines]


def list_approvals(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List what waits for approval, with the exact call."""

    async def work() -> list[dict[str, Any]]:
        async with operating(home, settings_only=True) as parts:
            return [pending.shown() for pending in await parts.gateway.approvals.list(operator())]

    waiting = execute(work())
    if as_json:
        return print_json(waiting)
    for each in waiting:
        say(f"{each['id']}  {each['subject']} of {each['agent']}, for {each['caller']} (task {each['task_id']})")
        say(f"  {each['reason']}")
        if each["tainted"]:
            say("  This run has read flagged or outside text, which may have steered this request.")
        for part in each["parts"]:
            for line in _lines(part, prose=each["subject"] == "sign_off"):
                say(f"  {line}")
    return None if waiting else say("Nothing waits for approval.")


def _decide(
    home: Path | None, approval_id: str, approved: bool, note: str | None, grant: float | None, as_json: bool
) -> None:
    from isthmus.following.local import adopt_if_left, follow
    from isthmus.following.screen import show_end, show_progress

    async def work() -> None:
        async with operating(home) as parts:
            gateway, amount = parts.gateway, None if grant is None else Decimal(str(grant))
            task = (await gateway.approvals.decide(operator(), approval_id, approved, note, amount)).task
            if as_json:
                print_json({"id": approval_id, "task_id": task.id, "approved": approved})
            else:
                say(f"{'Approved' if approved else 'Refused'}, for task {task.id}.")
            view = await gateway.oversight.run(operator(), task.id)
            if await adopt_if_left(gateway, view):
                say("No gateway is running on this home, so the run goes on here.", err=True)
                snapshot = await follow(gateway, view, show_progress)
                if not as_json:
                    show_end(snapshot, as_json=False)

    execute(work())


def approve(
    approval_id: ApprovalId,
    note: NoteOption = None,
    grant: Annotated[float | None, typer.Option(help="For a limit: how much more, in its own unit.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Allow a held call, sign off a result, or raise a limit."""
    _decide(home, approval_id, True, note, grant, as_json)


def refuse(
    approval_id: ApprovalId, note: NoteOption = None, as_json: JsonOption = False, home: HomeOption = None
) -> None:
    """Refuse a request."""
    _decide(home, approval_id, False, note, None, as_json)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Decide what waits for an approver.")
    group.command("list")(list_approvals)
    group.command()(approve)
    group.command()(refuse)
    app.add_typer(group, name="approvals")
