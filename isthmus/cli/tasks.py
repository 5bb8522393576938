"""`isthmus tasks`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from isthmus.cli.days import Since, Until, day
from isthmus.cli.opening import HomeOption, JsonOption, operating, operator
from isthmus.cli.operations import UrlOption, client_of, gateway_of, perform
from isthmus.cli.run import DataOption, FileOption, SaveOption, parts_from
from isthmus.gateway.money import cost_written
from isthmus.gateway.tasks.states import State
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, print_table, say

if TYPE_CHECKING:
    from isthmus.following.link import Snapshot
    from isthmus.gateway.tasks.parts import Part

TaskId = Annotated[str, typer.Argument(metavar="ID")]


def _standing(task: dict[str, Any]) -> str:
    why = task.get("stop_reason") or task.get("waiting_for")
    return f"{task['state']} ({why})" if why else str(task["state"])


def _cells(task: dict[str, Any]) -> tuple[str, ...]:
    return _standing(task), cost_written(task["usage"])


def _asker(by: str | None) -> str:
    return f"{by}, for the caller" if by else "caller"


def _written(part: Part) -> str:
    from isthmus.gateway.tasks.parts import Data, Text, json_text

    if isinstance(part, Text):
        return part.text
    return json_text(part.data) if isinstance(part, Data) else f"[file {part.name}]"


def list_tasks(
    agent: Annotated[str | None, typer.Option(help="Only this card's.")] = None,
    caller: Annotated[str | None, typer.Option(help="Only this caller's.")] = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only those in which these words were said.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many.")] = 50,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """List runs, the most recently changed first."""
    from isthmus.adapters.operations.tasks import ListTasks

    listing = ListTasks(
        agent=agent, caller=caller, state=state, search=search, since=day(since), until=day(until), limit=limit
    )
    found = perform(listing, url, gateway_of(home))
    if as_json:
        print_json(found["tasks"])
    elif found["tasks"]:
        rows = ((t["task_id"], t["agent"], t["caller"], *_cells(t), t["updated_at"]) for t in found["tasks"])
        print_table(["ID", "AGENT", "CALLER", "STATE", "COST", "CHANGED"], rows)
    else:
        say("There are no such tasks.")
    if found["more"]:
        say(f"There are more than these {limit:,}. Raise --limit to see them.", err=True)


def show(
    task_id: TaskId,
    save: SaveOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Show a task: what was said, the tasks under it, and what it made."""
    from isthmus.adapters.operations.tasks import ShowTask
    from isthmus.following.operated import snapshot_of
    from isthmus.following.screen import show_files

    task = perform(ShowTask(id=task_id), url, gateway_of(home))
    snapshot = snapshot_of(task)
    if as_json:
        print_json(task | snapshot.shown())
    else:
        _print_task(task, snapshot)
    if save:
        try:
            show_files(snapshot, save)
        except OSError as error:
            fail(f"{error.filename}: {error.strerror}.")


def _print_task(task: dict[str, Any], snapshot: Snapshot) -> None:
    import msgspec

    from isthmus.gateway.tasks.parts import Message

    say(f"{task['agent']} for {task['caller']}: {', '.join(_cells(task))}")
    say(f"task {task['task_id']}, context {task['context_id']}, started {task['created_at']}")
    history = msgspec.convert(task["history"], list[Message])
    sections = [(each.author if each.role == "agent" else _asker(each.by), each.parts) for each in history]
    sections += [(f"artifact {each.name or each.id}", each.parts) for each in snapshot.artifacts]
    for title, content in sections:
        say(f"\n-- {title or task['agent']}")
        for part in content:
            say("\n".join(f"   {line}" for line in _written(part).splitlines()))
    for finding in task["findings"]:
        say(f"\nGuard: {finding['where']}: {finding['guard']} ({finding['rule']}), {finding['action']}")
    if snapshot.note and not snapshot.state.paused:
        say(f"\n{snapshot.note}")
    if task["children"]:
        say("")
        rows = ((child["task_id"], child["agent"], *_cells(child)) for child in task["children"])
        print_table(["CHILD", "AGENT", "STATE", "COST"], rows)


def reply(
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(help="The answer, or - to read it from stdin.")] = None,
    file: FileOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Answer a task's question, or join its conversation, and follow it. Exits as `run` does."""
    from isthmus.following.local import LocalLink
    from isthmus.following.operated import OperatedLink
    from isthmus.following.screen import converse, show_end
    from isthmus.gateway.service.tasks import Request
    from isthmus.gateway.tasks.parts import Message

    content = parts_from(message, file, data)

    async def work() -> int:
        if url is not None:
            async with client_of(url) as client:
                snapshot = await converse(OperatedLink(client, task_id), content, cancel_on_interrupt=False)
            return show_end(snapshot, as_json=as_json)
        async with operating(home) as parts:
            task = (await parts.gateway.oversight.run(operator(), task_id)).task
            request = Request(
                agent=None, message=Message("user", content), task_id=task.root_id, via="cli", by=operator().name
            )
            snapshot = await converse(
                LocalLink(parts.gateway, task.caller, request), content, cancel_on_interrupt=False
            )
        return show_end(snapshot, as_json=as_json)

    raise typer.Exit(execute(work()))


def cancel(task_id: TaskId, as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """Cancel a run, with every task in it."""
    from isthmus.adapters.operations.tasks import Cancel

    task = perform(Cancel(id=task_id), url, gateway_of(home))
    if as_json:
        print_json(task)
    else:
        say(f"Canceled {task['task_id']}.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="List, show, answer and cancel tasks.")
    group.command("list")(list_tasks)
    for command in (show, reply, cancel):
        group.command()(command)
    app.add_typer(group, name="tasks")
