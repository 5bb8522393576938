"""A run laid out for reading: who said what, and where the money went."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from types import MappingProxyType

from isthmus.adapters.console import wording
from isthmus.gateway.json import Json
from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import ANSWER, File, Message, Part, Text, digest, text_of
from isthmus.gateway.tasks.task import Task, TaskView


@dataclass
class Turn:
    """One message as the page shows it."""

    speaker: str
    parts: tuple[Part, ...]
    place: tuple[str, int]
    """Where its parts are downloaded from."""
    labels: list[str] = field(default_factory=list)
    asking: bool = False
    """It came from whoever called the task."""
    cost: int | None = None
    exact: bool = False
    """It is shown as it was written: a person typed it, or is asked to answer it."""
    lost: bool = False
    """It was sent to the run, which ended without reading it."""


@dataclass
class Branch:
    """A task and those under it."""

    task: Task
    before: int
    """What the run's earlier steps cost, which is where this one's bar starts."""
    branches: list[Branch]


def turns_of(
    view: TaskView, asker: str, unread: Sequence[Message] = (), names: Mapping[str, str] = MappingProxyType({})
) -> list[Turn]:
    """The history, what is `unread`, then the answer unless it only repeats a turn. `names` are people's."""

    def sent(message: Message, place: tuple[str, int], read: bool) -> Turn:
        writer, lost = message.by or asker, not read and view.task.state.finished
        labels = [f"for {names.get(asker, asker)}"] if message.by else []
        labels += [] if read else ["not delivered" if lost else "not read yet"]
        return Turn(names.get(writer, writer), message.parts, place, labels, asking=True, exact=True, lost=lost)

    turns = []
    for position, message in enumerate(view.history):
        place, metadata = ("messages", position), message.metadata or {}
        if message.role == "user":
            turns.append(sent(message, place, _was_read(view, position)))
        elif message.is_turn:
            turns.append(Turn(str(metadata["speaker"]), message.parts, place, _labels(metadata), cost=_cost(metadata)))
        else:
            turns.append(_pause(message, view.task, place))
    turns += [sent(message, ("unread", position), False) for position, message in enumerate(unread)]
    if view.has(ANSWER):
        parts = view.artifacts[0].parts
        same = [turn for turn in turns if not turn.asking and _repeats(parts, turn.parts)]
        if same:
            same[-1].labels.append("answer")
        else:
            turns.append(Turn(view.task.agent, parts, ("artifacts", 0), ["answer"]))
    return turns


def _pause(message: Message, task: Task, place: tuple[str, int]) -> Turn:
    """A request for approval ends by saying how to decide it at a terminal, which the page leaves out."""
    turn = Turn(message.author or task.agent, message.parts, place, ["paused"], exact=True)
    if approval_id := (message.metadata or {}).get("approval_id"):
        text = message.text.replace(f": `isthmus approvals approve {approval_id}`, or the console.", ".")
        turn.parts = message.parts if text == message.text else (Text(text),)
    return turn


def _was_read(view: TaskView, position: int) -> bool:
    """A run that stops early takes what was sent to it into its history, where no agent gets to read it."""
    if position == 0 or not view.task.state.finished:
        return True
    earlier = view.history[position - 1]
    answers = earlier.role == "agent" and not earlier.is_turn and "approval_id" not in (earlier.metadata or ())
    return answers or digest(view.history[position]) in view.task.passed


def _labels(metadata: dict[str, Json]) -> list[str]:
    labels = [f"{word} {metadata[key]}" for key, word in (("turn", "turn"), ("agent", "in")) if key in metadata]
    if isinstance(hearers := metadata.get("to"), list):
        labels.append(f"only to {', '.join(map(str, hearers)) or 'nobody'}")
    labels += [
        words for key, words in (("presumed_usd", "cost presumed"), ("unmetered", "unmetered")) if metadata.get(key)
    ]
    return labels


def _cost(metadata: dict[str, Json]) -> int | None:
    amount = metadata.get("cost_usd")
    return from_usd(amount) if isinstance(amount, float) and 0 < amount < 1e9 else None


def _repeats(answer: tuple[Part, ...], spoken: tuple[Part, ...]) -> bool:
    return len(answer) == len(spoken) == 1 and bool(text_of(answer)) and text_of(answer) == text_of(spoken)


def branches_of(root: Task, children: Iterable[Task]) -> list[Branch]:
    under: dict[str | None, list[Task]] = defaultdict(list)
    for child in children:
        under[child.parent_id].append(child)

    def grow(parent: Task, before: int) -> list[Branch]:
        branches = []
        for task in under[parent.id]:
            branches.append(Branch(task, before, grow(task, before)))
            before += task.usage.cost
        return branches

    return grow(root, 0)


def transcript_of(task: Task, turns: Iterable[Turn], names: Mapping[str, str] = MappingProxyType({})) -> str:
    """Plain text. What was said is indented, so that none of it can pass for another speaker's heading."""
    outcome = wording.REASONS[task.status.stop_reason] if task.status.stop_reason else wording.state(task)[0]
    caller = task.caller
    who = f"{caller.display_name} ({caller.name})" if caller.display_name else caller.name
    blocks = [f"{task.agent}, task {task.id}\nStarted {wording.moment(task.created_at)} by {who}"]
    for turn in turns:
        heading = " ".join(", ".join([turn.speaker, *turn.labels]).split())
        blocks.append(f"{heading}:\n" + indent("\n\n".join(map(_written, turn.parts)), "    "))
    ending = f"\n{indent(wording.note(task, names), '    ')}" if task.state.finished else ""
    return "\n\n".join([*blocks, f"{outcome}. Cost: {task.usage.written}.{ending}"]).rstrip() + "\n"


def _written(part: Part) -> str:
    if isinstance(part, File):
        return f"[file: {part.name or 'unnamed'}, {wording.file_note(part)}]"
    return wording.source(part) or ""
