"""What the core asks of the database. Any method may raise `Unavailable`; a write that returns is durable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.audit.records import Record, about
from isthmus.gateway.json import Json
from isthmus.gateway.policy.ledger import Charge
from isthmus.gateway.policy.resolution import Rate
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.events import Entry, Event, Step, Usage
from isthmus.gateway.tasks.leases import Lease, Ownership, RunState
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView


class Key(Struct, frozen=True):
    """Another way to find a task: an alias, or a send that may be repeated."""

    digest: str
    expires_at: int | None = None


class Change(Struct):
    """Writes to one run that are stored together or not at all."""

    tasks: dict[str, Task] = {}
    entries: list[tuple[str, Entry]] = []
    settled: list[Charge] = []
    narrowed: list[Charge] = []
    """Reservations that stay open, for less."""
    records: list[Record] = []
    keys: list[Key] = []
    heard: list[str] = []
    """Messages that have moved from the inbox to the log."""
    ownership: Ownership | None = None
    """Where the run stands next. None leaves it as it is."""
    can_wait: bool = False
    """No next step waits for it, so a small delay is not multiplied."""

    def log(self, task: Task, event: Event) -> Entry:
        entry = task.log(event)
        self.tasks[task.id] = task
        self.entries.append((task.id, entry))
        return entry

    @property
    def progressed(self) -> bool:
        """Whether a step was finished, which shows that the run is not what keeps killing its process."""
        return any(type(entry.event) is Step for _, entry in self.entries)


class Preempted(Struct):
    """An unfinished run, taken from its owner if it had one. Its open reservations have been charged in full."""

    run_state: RunState
    root: Task
    children: dict[str, Task]
    """Those that have not finished."""
    change: Change

    @property
    def lease(self) -> Lease:
        return Lease(self.root.id, self.run_state.fence + 1)

    def forfeit(self, charge: Charge) -> None:
        """The call that `charge` was reserved for may have happened, so it counts as spent."""
        along = [task for task in (self.root, *self.children.values()) if task.id in charge.tasks]
        for task in along:
            task.usage += Usage(charge.amount, charge.input_tokens, charge.output_tokens, presumed=charge.amount)
            self.change.tasks[task.id] = task
        spender = self.children.get(charge.tasks[-1], self.root)
        spender.ran = True
        self.change.settled.append(charge)
        tokens = {"input_tokens": charge.input_tokens, "output_tokens": charge.output_tokens}
        record = about(spender, "charged", model=charge.model, cost=charge.amount, presumed=True, **tokens)
        self.change.records.append(record)


class Query(Struct, frozen=True, kw_only=True):
    """Root tasks, most recently changed first."""

    caller: str | None = None
    card: str | None = None
    context_id: str | None = None
    state: State | None = None
    changed_after: int | None = None
    changed_before: int | None = None
    """A task that changed at this very time is left out."""
    search: str | None = None
    """Words that were all said in the task, in any letter case, or else the task's id."""
    search_steps: bool = False
    """Whether words also count that only an overseer may read: in the tasks under it, and in a request for approval."""
    secrets: tuple[str, ...] = ()
    """The gateway's credentials. They are redacted wherever a task is shown, so no task is found by them."""
    before: Position | None = None
    limit: int = 50


class TaskStore(Protocol):
    """Where tasks, their logs and their leases are stored."""

    async def create(self, root: Task, change: Change, rates: tuple[Rate, ...], listening: bool) -> str:
        """Starts a run at fence 1 and returns its id, or that of the task that one of `change.keys` already names.

        Raises `RateLimited`.
        """

    async def commit(self, lease: Lease, number: int, change: Change) -> None:
        """The owner's write. Repeating a `number` does nothing, so it can be retried blindly.

        Raises `Fenced`, or `Stopped` if the store has room for other writes and not for this one.
        """

    async def preempt(self, root_id: str, decide: Callable[[Preempted], bool]) -> Preempted | None:
        """Lets `decide` add to `Preempted.change`, and stores that if it returns True. It may be called again.

        Returns None if it did not, or if the run has finished.
        """

    async def renew(self, leases: list[Lease], until: int) -> None:
        """Never shortens a lease."""

    async def leases_of(self, owner: str) -> list[Lease]: ...

    async def run_states(self, root_ids: list[str]) -> dict[str, RunState]: ...

    async def due(self, at: int) -> list[RunState]:
        """Runs whose `due_at` or `held_until` has passed."""

    async def count_waiting(self, caller: str) -> int: ...

    async def awaiting_approval(self, approval_id: str | None = None) -> list[Task]: ...

    async def hold(self, root_id: str, call: str, until: int) -> None: ...

    async def pick_up(self, call: str) -> str | None:
        """Ends a hold that was made for `call` and returns its task's id, to one asker only."""

    async def interject(self, root_id: str, message: Message, keys: list[Key]) -> bool:
        """Puts a message in a run's inbox, unless the run is not listening."""

    async def inbox(self, lease: Lease, close: bool) -> list[tuple[str, Message]]:
        """The messages that wait. If there are none, `close` stops the run listening."""

    async def look_up(self, digest: str) -> str | None: ...

    async def task(self, task_id: str) -> Task | None: ...

    async def views(self, tasks: list[Task]) -> list[TaskView]: ...

    async def entries(self, task_id: str, after: int, through: int) -> list[Entry]:
        """Part of a log, without its steps."""

    async def steps(self, task_id: str) -> dict[str, Json]: ...

    async def heads(self, task_ids: list[str]) -> dict[str, int]:
        """The number of each log's last entry."""

    async def children(self, root_id: str) -> list[Task]:
        """Every task under a root, oldest first."""

    async def earlier(self, task: Task, limit: int) -> list[Task]:
        """The latest tasks of the same caller, context and card that had ended when `task` began, oldest first."""

    async def earlier_after(self, task: Task, position: Position, limit: int) -> list[Task]:
        """Like `earlier`, but the first ones that ended after `position`."""

    async def find(self, query: Query) -> list[Task]: ...

    async def count(self, query: Query, most: int) -> int: ...

    async def keep_card(self, digest: str, card: bytes) -> None: ...

    async def card(self, digest: str) -> bytes | None: ...

    async def forget_expired(self, at: int) -> None:
        """Drops keys and rate counts that no longer matter."""

    def on_change(self, callback: Callable[[], None]) -> None:
        """`callback` runs soon after another process has written."""
