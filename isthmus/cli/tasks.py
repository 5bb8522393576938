"""`isthmus tasks`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from isthmus.cli.opening import HomeOption, JsonOption, operating, operator
from isthmus.cli.run import DataOption, FileOption, SaveOption, parts_from
from isthmus.gateway.clock import iso
from isthmus.gateway.tasks.states import State
from isthmus.loop import execute
from isthmus.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from isthmus.gateway.tasks.parts import Part
    from isthmus.gateway.tasks.task import Task

TaskId = Annotated[str, typer.Argument(metavar="ID")]


def _summary(task: Task) -> dict[str, Any]:
    return {
        "task_id": task.id,
        "parent_id": task.parent_id,
        "context_id": task.context_id,
        "agent": task.agent,
        "caller": task.caller.name,
        "state": task.state.value,
        "tainted": task.tainted,
        "created_at": iso(task.created_at),
        "updated_at": iso(task.updated_at),
        **task.metadata,
    }


def _standing(task: Task) -> str:
    why = task.status.stop_reason or (task.status.waiting and task.status.waiting.kind)
    return f"{task.state} ({why})" if why else task.state


def _written(part: Part) -> str:
    from isthmus.gateway.tasks.parts import Data, Text, json_text

    if isinstance(part, Text):
        return part.text
    return json_text(part.data) if isinstance(part, Data) else f"[file {part.name}]"


def list_tasks(
    agent: Annotated[str | None, typer.Option(help="Only this card's.")] = None,
    caller: Annotated[str | None, typer.Option(help="Only this caller's.")] = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many.")] = 50,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """List runs, the most recently changed first."""
    from isthmus.gateway.storage.tasks import Query

    async def work() -> tuple[list[Task], object]:
        async with operating(home, settings_only=True) as parts:
            query = Query(card=agent, caller=caller, state=state, limit=limit)
            return await parts.gateway.oversight.runs(operator(), query)

    tasks, more = execute(work())
    if as_json:
        print_json([_summary(task) for task in tasks])
    elif tasks:
        rows = ((t.id, t.agent, t.caller.name, _standing(t), t.usage.written, iso(t.updated_at)) for t in tasks)
        print_table(["ID", "AGENT", "CALLER", "STATE", "COST", "CHANGED"], rows)
    else:
        say("There are no such tasks.")
    if more:
        say(f"There are more than these {limit:,}. Raise --limit to see them.", err=True)


def show(task_id: TaskId, save: SaveOption = None, as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Show a task: what was said, the tasks under it, and what it made."""
    import msgspec

    from isthmus.following.link import Snapshot
    from isthmus.following.screen import show_files

    async def work() -> None:
        async with operating(home, settings_only=True) as parts:
            oversight = parts.gateway.oversight
            view = await oversight.run(operator(), task_id)
            children = [] if view.task.parent_id else await oversight.tree(operator(), task_id)
            history = [oversight.redacted(message) for message in view.history]
        task = view.task
        findings = [finding for each in (view, *children) for finding in each.findings]
        if as_json:
            more = msgspec.to_builtins({"history": history, "findings": findings})
            print_json(
                _summary(task) | Snapshot.of(view).shown() | more | {"children": [_summary(c.task) for c in children]}
            )
        else:
            say(f"{task.agent} for {task.caller.name}: {_standing(task)}, {task.usage.written}")
            say(f"task {task.id}, context {task.context_id}, started {iso(task.created_at)}")
            sections = [(m.author if m.role == "agent" else "caller", m.parts) for m in history]
            sections += [(f"artifact {each.name or each.id}", each.parts) for each in view.artifacts]
            for title, content in sections:
                say(f"\n-- {title or task.agent}")
                for part in content:
                    say("\n".join(f"   {line}" for line in _written(part).splitlines()))
            for finding in findings:
                say(f"\nGuard: {finding.where}: {finding.guard} ({finding.rule}), {finding.action}")
            if view.note and not task.state.paused:
                say(f"\n{view.note}")
            if children:
                say("")
                rows = ((c.task.id, c.task.agent, _standing(c.task), c.task.usage.written) for c in children)
                print_table(["CHILD", "AGENT", "STATE", "COST"], rows)
        if save:
            show_files(Snapshot.of(view), save)

    execute(work())


def reply(
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(help="The answer, or - to read it from stdin.")] = None,
    file: FileOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Answer a task's question, or join its conversation, and follow it. Exits as `run` does."""
    from isthmus.following.local import LocalLink
    from isthmus.following.screen import converse, show_end
    from isthmus.gateway.service.tasks import Request
    from isthmus.gateway.tasks.parts import Message

    content = parts_from(message, file, data)

    async def work() -> int:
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


def cancel(task_id: TaskId, as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Cancel a run, with every task in it."""

    async def work() -> Task:
        async with operating(home, settings_only=True) as parts:
            return (await parts.gateway.oversight.cancel(operator(), task_id)).task

    task = execute(work())
    if as_json:
        print_json(_summary(task))
    else:
        say(f"Canceled {task.id}.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="List, show, answer and cancel tasks.")
    group.command("list")(list_tasks)
    for command in (show, reply, cancel):
        group.command()(command)
    app.add_typer(group, name="tasks")
