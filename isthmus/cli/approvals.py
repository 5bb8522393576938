"""`isthmus approvals`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isthmus.cli.opening import HomeOption, JsonOption, operator
from isthmus.cli.operations import UrlOption, client_of, gateway_of, perform
from isthmus.loop import execute
from isthmus.terminal import print_json, say

if TYPE_CHECKING:
    from isthmus.adapters.operations.approvals import Decide

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` shows it.")]
NoteOption = Annotated[str | None, typer.Option(help="A reason, for the audit trail and for the caller.")]


def _lines(part: dict[str, Any], *, prose: bool) -> list[str]:
    """A call is shown as JSON values, and a result's text as marked lines. Whatever would not be seen is escaped."""
    import json

    if prose and part["type"] == "text":
        lines = [*(f"| {line}" for line in part["text"].split("\n")), ""]
    elif part.keys() == {"type", "text"}:
        lines = [json.dumps(part["text"], ensure_ascii=False)]
    else:
        lines = [json.dumps(part, ensure_ascii=False)]
    return ["".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in line) for line in lines]


def list_approvals(as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """List what waits for approval, with the exact call."""
    from isthmus.adapters.console.wording import SUBJECTS
    from isthmus.adapters.operations.approvals import ListApprovals

    waiting = perform(ListApprovals(), url, gateway_of(home, settings_only=False))["approvals"]
    if as_json:
        return print_json(waiting)
    for each in waiting:
        subject = SUBJECTS.get(each["subject"], each["subject"])
        say(f"{each['id']}  {subject} {each['agent']}, for {each['caller']} (task {each['task_id']})")
        say(f"  {each['reason']}")
        if barred := each.get("barred"):
            say(f"  {barred}")
        if each["tainted"]:
            say("  This run has read flagged or outside text, which may have steered this request.")
        for part in each["parts"]:
            for line in _lines(part, prose=each["subject"] == "sign_off"):
                say(f"  {line}")
    return None if waiting else say("Nothing waits for approval.")


def _decide(decision: Decide, as_json: bool, url: str | None, home: Path | None) -> None:
    from isthmus.following.local import adopt_if_left, follow
    from isthmus.following.screen import show_end, show_progress

    def show(decided: dict[str, Any]) -> None:
        if as_json:
            print_json(decided)
        else:
            say(f"{'Approved' if decided['approved'] else 'Refused'}, for task {decided['task_id']}.")

    async def work() -> None:
        if url is not None:
            async with client_of(url) as client:
                return show(await client.ask(decision))
        async with gateway_of(home, settings_only=False)() as gateway:
            decided = await decision.perform(gateway, operator())
            show(decided)
            view = await gateway.oversight.run(operator(), decided["task_id"])
            if await adopt_if_left(gateway, view):
                say("No gateway is running on this home, so the run goes on here.", err=True)
                snapshot = await follow(gateway, view, show_progress)
                if not as_json:
                    show_end(snapshot, as_json=False)
        return None

    execute(work())


def approve(
    approval_id: ApprovalId,
    note: NoteOption = None,
    grant: Annotated[float | None, typer.Option(help="For a limit: how much more, in its own unit.")] = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Allow a held call, sign off a result, or raise a limit."""
    from isthmus.adapters.operations.approvals import Approve

    _decide(Approve(id=approval_id, note=note, grant=grant), as_json, url, home)


def refuse(
    approval_id: ApprovalId,
    note: NoteOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Refuse a request."""
    from isthmus.adapters.operations.approvals import Refuse

    _decide(Refuse(id=approval_id, note=note), as_json, url, home)


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Decide what waits for an approver.")
    group.command("list")(list_approvals)
    group.command()(approve)
    group.command()(refuse)
    app.add_typer(group, name="approvals")
