"""How much of what was said a receipt shows. Whatever it shows, it commits to the whole by a salted hash."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.identity.canonical import exact
from isthmus.gateway.json import Json
from isthmus.gateway.receipts.document import Receipt, Unverified
from isthmus.gateway.tasks.events import Approval
from isthmus.gateway.tasks.parts import Artifact, File, Message, Part
from isthmus.gateway.tasks.task import TaskView

Cleaning = Callable[[Sequence[Part]], Sequence[Part]]


@dataclass(frozen=True)
class Disclosure:
    """Writes `{shown, content, hash, salt}` for one reader.

    The hash is the same in every receipt of a run. Its salt is given only with the whole content, so that a reader
    cannot try guesses at what is withheld.
    """

    salt_key: bytes
    redactor: Redactor | None
    """None shows secrets as they were sent."""
    steps: bool
    """Whether the reader may see the tasks under the root, what approvers were asked, and payments to remotes."""

    def transcript(self, view: TaskView) -> dict[str, Json]:
        readable = self.steps or view.task.parent_id is None
        return self._committed(f"task {view.task.id}", lambda clean: _transcript(view, clean), readable)

    def request(self, approval: Approval) -> dict[str, Json]:
        def content(clean: Cleaning) -> Json:
            return {"reason": approval.reason, "parts": list(map(_part, clean(approval.parts)))}

        return self._committed(f"approval {approval.id}", content, self.steps)

    def _committed(self, name: str, content: Callable[[Cleaning], Json], readable: bool) -> dict[str, Json]:
        salt = hmac.digest(self.salt_key, name.encode(), "sha256").hex()
        whole = shown = content(tuple)
        commitment = _commitment(salt, whole)
        if not readable:
            return {"shown": "withheld", "content": None, "hash": commitment, "salt": None}
        if redactor := self.redactor:
            shown = redactor.json(content(lambda parts: redactor.parts(parts)[0]))[0]
        if shown != whole:
            return {"shown": "redacted", "content": shown, "hash": commitment, "salt": None}
        return {"shown": "whole", "content": whole, "hash": commitment, "salt": salt}


def check_shown(receipt: Receipt) -> None:
    """Raises `Unverified` if its signer shows one thing whole, and commits to another."""
    for name, each in _commitments(receipt):
        if each["shown"] == "whole" and _commitment(each["salt"], each["content"]) != each["hash"]:
            raise Unverified(f"It is signed, but what it shows of {name} does not have the hash that it gives.")


def check_revealed(receipt: Receipt, fuller: Receipt) -> tuple[int, int]:
    """How many of the things that `receipt` hides `fuller` shows whole, and how many there are.

    Both are verified, and `receipt` has passed `check_shown`. Raises `Unverified` if they differ on what was said.
    """
    ours, theirs = list(_commitments(receipt)), list(_commitments(fuller))
    if receipt["task_id"] != fuller["task_id"] or [name for name, _ in ours] != [name for name, _ in theirs]:
        raise Unverified("The two receipts are not of the same run.")
    check_shown(fuller)
    hidden = []
    for (name, own), (_, other) in zip(ours, theirs, strict=True):
        if own["hash"] != other["hash"]:
            raise Unverified(f"The two receipts differ on {name}.")
        if own["shown"] != "whole":
            hidden.append(other)
    return sum(other["shown"] == "whole" for other in hidden), len(hidden)


def _commitments(receipt: Receipt) -> Iterator[tuple[str, Json]]:
    yield from ((f"task {task['task_id'][:100]!r}", task["transcript"]) for task in receipt["tasks"])
    yield from ((f"approval {approval['id'][:100]!r}", approval["request"]) for approval in receipt["approvals"])


def _commitment(salt: str, content: Json) -> str:
    return hashlib.sha256(exact({"salt": salt, "content": content})).hexdigest()


def _transcript(view: TaskView, clean: Cleaning) -> Json:
    def described(holder: Message | Artifact) -> Json:
        return msgspec.to_builtins(replace(holder, parts=())) | {"parts": list(map(_part, clean(holder.parts)))}

    last = view.task.status.message
    return {
        "messages": list(map(described, view.history)),
        "artifacts": list(map(described, view.artifacts)),
        "note": described(last) if last else None,
    }


def _part(part: Part) -> Json:
    """A file stands as its size and hash, so that a receipt stays readable."""
    if not isinstance(part, File) or part.content is None:
        return msgspec.to_builtins(part)
    about = {"bytes": len(part.content), "sha256": hashlib.sha256(part.content).hexdigest()}
    return msgspec.to_builtins(replace(part, content=None)) | about
