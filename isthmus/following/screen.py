"""Showing a task at a terminal. The answer goes to stdout, and all else to stderr."""

from __future__ import annotations

import asyncio
import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

from isthmus.following.link import Link, Snapshot
from isthmus.gateway.json import Json
from isthmus.gateway.money import cost_written
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.parts import Message, Part, Text, answer_of, data_of, files_of, text_of
from isthmus.gateway.tasks.states import State
from isthmus.terminal import print_json, say

COMPLETED, ENDED_OTHERWISE, WAITING = 0, 1, 3


def show_progress(message: Message, usage: Json) -> None:
    about = message.metadata or {}
    if message.is_turn:
        within = f" in {about['agent']}" if "agent" in about else ""
        say(f"\n-- turn {about.get('turn', '?')}{within}: {about['speaker']} ({cost_written(usage)} so far)", err=True)
        # Indented, so that a member cannot draw another's heading.
        say("\n".join(f"   {line}" for line in message.text.splitlines()), err=True)
    elif message.text:
        spent = f" ({cost_written(usage)})" if (usage or {}).get("cost_usd") else ""
        say(f".. {about['agent'] + ': ' if 'agent' in about else ''}{' '.join(message.text.split())}{spent}", err=True)


async def converse(link: Link, parts: tuple[Part, ...], *, cancel_on_interrupt: bool = True) -> Snapshot:
    """Follows a task to its end, asking its questions at the terminal if there is one."""
    while True:
        try:
            snapshot = await _past_sign_ins(link, await link.send(parts, show_progress))
        except asyncio.CancelledError:
            if cancel_on_interrupt and (canceled := await link.cancel()):
                return canceled
            raise
        if snapshot.metadata.get("waiting_for") != "answer" or not sys.stdin.isatty():
            return snapshot
        say(f"\n{snapshot.note}", err=True)
        try:
            answer = await _typed()
        except asyncio.CancelledError:
            answer = None
        if answer is None:
            return snapshot
        parts = (Text(answer),)


async def _past_sign_ins(link: Link, snapshot: Snapshot) -> Snapshot:
    shown = None
    while snapshot.metadata.get("waiting_for") == "account" and link.waits_for_accounts and snapshot != shown:
        say(f"\n{snapshot.note}", err=True)
        shown, snapshot = snapshot, await link.follow_pause(show_progress)
    return snapshot


async def _typed() -> str | None:
    """A line that is not empty, or None at the end of input. The thread is a daemon, so that Ctrl-C still exits."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read() -> None:
        line = "\n"
        while line and not line.strip():
            print("> ", end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read, daemon=True).start()
    return (await lines.get()).strip() or None


def show_end(snapshot: Snapshot, *, as_json: bool, save: Path | None = None) -> int:
    """Returns the exit code."""
    state, metadata = snapshot.state, snapshot.metadata
    if as_json:
        print_json(snapshot.shown())
    elif state.finished and (answer := _answer(snapshot)):
        say("", err=True)
        say(answer)
    show_files(snapshot, save)
    if not as_json:
        _show_members(snapshot)
        why = metadata.get("stop_reason") or f"waits for an {metadata.get('waiting_for', 'update')}"
        lines = ["", snapshot.note, f"{state} ({why}), {cost_written(metadata.get('usage'))}, task {snapshot.task_id}"]
        if metadata.get("waiting_for") == "answer":
            lines.append(f'Answer with: isthmus run AGENT --task {snapshot.task_id} "..."')
        elif metadata.get("waiting_for") == "account":
            lines.append(
                "A link that a command served has ended with it. `isthmus accounts connect CARD` makes another."
            )
        say("\n".join(line for position, line in enumerate(lines) if line or not position), err=True)
    return COMPLETED if state is State.COMPLETED else ENDED_OTHERWISE if state.finished else WAITING


def show_files(snapshot: Snapshot, save: Path | None) -> None:
    for number, file in enumerate(files_of(snapshot.parts), 1):
        name = file.name or f"file-{number}"
        if save and file.content is not None:
            say(f"Saved {_saved(save, name, file.content)}", err=True)
        else:
            say(f"File: {name} ({file.url or 'keep it with `isthmus tasks show ID --save DIR`'})", err=True)


def _show_members(snapshot: Snapshot) -> None:
    trace = data_of(part for artifact in snapshot.artifacts if artifact.id == "trace" for part in artifact.parts)
    members = trace.get("members") if isinstance(trace, dict) else None
    for name, member in members.items() if isinstance(members, dict) else ():
        # Any agent can give an artifact this id, and put anything in it.
        with suppress(LookupError, TypeError, ValueError, ArithmeticError):
            work = counted(member["turns"], "turn") if member["turns"] else counted(member["calls"], "call")
            say(f"   {name}: {work}, {cost_written(member)}", err=True)


def _answer(snapshot: Snapshot) -> str:
    """An answer that is only data follows the text of the other artifacts."""
    answer = answer_of(snapshot.artifacts)
    if snapshot.text and not text_of(answer):
        return "\n\n".join(filter(None, [snapshot.text, _json(data_of(answer))]))
    return snapshot.text or _json(data_of(snapshot.parts))


def _json(data: Json) -> str:
    return "" if data is None else json.dumps(data, indent=2, ensure_ascii=False)


def _saved(folder: Path, name: str, content: bytes) -> Path:
    """An agent chose the name, so it can neither leave the folder nor replace a file."""
    plain = "".join(char if char.isalnum() or char in "._- " else "_" for char in name).lstrip(". ")[-100:] or "file"
    folder.mkdir(parents=True, exist_ok=True)
    path, number = folder / plain, 1
    while path.exists():
        number += 1
        path = folder / f"{Path(plain).stem}-{number}{Path(plain).suffix}"
    with path.open("xb") as file:
        file.write(content)
    return path
