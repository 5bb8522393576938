"""What a caller can do with tasks. Every protocol decodes to these calls, so no rule is written twice."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from copy import copy
from functools import partial

import msgspec

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.audit.records import about, refused, starting
from isthmus.gateway.background import shielded
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.errors import (
    Invalid,
    NotCancelable,
    PaymentRequired,
    RateLimited,
    TooLarge,
    Unavailable,
    UnknownAgent,
    UnknownTask,
)
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.guards import blocked, suspect
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.offload import offload
from isthmus.gateway.runner.execution import NewRun
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.runner.pipeline import admitted_at_once, input_problem
from isthmus.gateway.runner.scheduler import Scheduler, end_run
from isthmus.gateway.service.directory import Directory
from isthmus.gateway.service.paging import full_page
from isthmus.gateway.service.replies import check_seen, not_waiting
from isthmus.gateway.service.requests import Request as Request
from isthmus.gateway.service.requests import own_cap
from isthmus.gateway.service.roles import reads_runs
from isthmus.gateway.service.sales import Order, Sales
from isthmus.gateway.storage.feeds import Watch
from isthmus.gateway.storage.listing import Logs, in_batches
from isthmus.gateway.storage.tasks import Change, Key, Preempted, Query
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.events import Received, Step, Usage
from isthmus.gateway.tasks.parts import Message, digest
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView, begin

DUPLICATE_WINDOW = 10 * MINUTE
PICK_UP_WINDOW = MINUTE
LONGEST_ID = 256
MOST_COUNTED = 1000

Tasks = list[Task]
Views = list[TaskView]


class TaskService:
    """Starts, answers, reads, follows and cancels a caller's tasks."""

    def __init__(
        self, services: Services, kinds: KindRegistry, directory: Directory, scheduler: Scheduler, logs: Logs
    ) -> None:
        self._logs = logs
        self._services = services
        self._kinds = kinds
        self._store = services.store
        self._directory = directory
        self._scheduler = scheduler
        self.sales = Sales(services)

    async def send(self, caller: Caller, request: Request) -> TaskView:
        """Starts a task or answers one, and returns once that is stored. The work goes on whatever the caller does."""
        caller.refuse_if_read_only()
        self._check(request)
        if bought := await self.sales.bought(caller, request):
            return await self.get(caller, bought)
        try:
            return await self._send(caller, request)
        except PaymentRequired:
            # A retry can overtake its first attempt, and then finds the payment spent.
            if bought := await self.sales.bought(caller, request):
                return await self.get(caller, bought)
            raise
        except (UnknownAgent, RateLimited) as refusal:
            why = "rate" if isinstance(refusal, RateLimited) else "unknown_agent"
            self._services.audit(refused(caller.name, request.agent or "", why, request.via))
            raise

    async def _send(self, caller: Caller, request: Request) -> TaskView:
        scope = None if request.anywhere else request.agent
        keys = await self._repeat_keys(caller, request)
        if request.task_id is not None:
            return await self._reply(caller, await self.task(caller, request.task_id, scope), request, keys)
        if request.alias is not None:
            if task := await self._find(caller, request.alias, scope):
                return await self._reply(caller, task, request, keys)
            keys.append(Key(digest("alias", caller.name, scope, request.alias)))
        if request.agent is None:
            raise Invalid("The request names no agent.")
        card = self._directory.card(caller, request.agent)
        allows = partial(self._directory.allows, caller)
        agent, message = await self._kinds.route(card, caller, request.agent, request.message, allows)
        if agent != request.agent and not allows(agent):
            raise UnknownAgent(agent)
        if problem := await input_problem(card, message):
            raise Invalid(problem)
        task = begin(agent, card.digest, caller, request.context_id)
        task.alias, task.trace, task.max_cost = request.alias, request.trace, own_cap(request.max_cost_usd)
        order = await self.sales.order(caller, card, request)
        # Once the task is stored it must be started, even if the client has gone by then.
        view = await shielded(self._start(task, card, message, keys, request.via, order))
        if request.alias is not None and view.task.id != task.id:
            return await self._reply(caller, view.task, request, keys[:-1])
        return view

    async def _repeat_keys(self, caller: Caller, request: Request) -> list[Key]:
        """The key by which the same request is known if it comes again."""
        message, where = request.message, (request.task_id, request.alias, request.context_id)
        if request.once:
            form = (request.once, request.question_id, request.agent, message.parts, request.max_cost_usd)
            return [Key(await offload(message, digest, "once", caller.name, *form, *where))]
        if request.deduplicate and self._services.catalog.settings.a2a.deduplicate:
            same = await offload(message, digest, "sent", caller.name, request.agent, message, *where)
            return [Key(same, now() + DUPLICATE_WINDOW)]
        return []

    async def _start(
        self, task: Task, card: Card, message: Message, keys: list[Key], via: str, order: Order | None
    ) -> TaskView:
        services, scheduler = self._services, self._scheduler
        if scheduler.stopping:
            raise Unavailable("The gateway is shutting down.")
        await services.card_versions.keep(card)
        policy = services.catalog.policy(task.caller, (task.agent,))
        record = starting(task, card, policy, via=via, **(order.sale.detail if order else {}))
        change = Change(keys=[*keys], ownership=scheduler.ownership(), records=[record])
        entries = [change.log(task, Received(message)), change.log(task, task.status)]
        steps = order.add_to(change, task) if order else {}
        kind = self._kinds[card.kind]
        if prerecorded := kind.first_step(card) if admitted_at_once(card, policy) else None:
            change.log(task, Step(prerecorded, True))
            if card.unmetered:
                task.unmetered, task.usage = True, Usage(unmetered=True)
        stored = await self._store.create(task, change, policy.rates, card.listens)
        if stored != task.id:
            if order:
                await self.sales.refuse_replay(card, order)
            return await self.get(task.caller, stored)
        services.stored(change)
        scheduler.start(NewRun(TaskView(copy(task), entries), card, prerecorded, steps))
        return TaskView(task, entries)

    async def _reply(self, caller: Caller, task: Task, request: Request, keys: list[Key]) -> TaskView:
        message = request.message
        if request.by not in (None, caller.name):
            message = msgspec.structs.replace(message, by=request.by)
        if keys and await self._store.look_up(keys[0].digest):
            return await self.get(caller, task.id)
        if request.context_id not in (None, task.context_id) and request.alias is None:
            raise Invalid(f'Task "{task.id}" belongs to another context than "{request.context_id}".')
        if task.state.finished:
            raise not_waiting(task)
        if request.question_id is not None:
            check_seen(task, request.question_id)
        guard = self._services.catalog.policy(task.caller, (task.agent,)).guard
        if guard.injection.value == "block" and (rule := await suspect((*message.parts, *message.annotations))):
            self._services.audit(about(task, "flagged", guard="injection", rule=rule, action="block", where="A reply"))
            raise Invalid(f"{blocked('The reply', rule, guard)} The task is unchanged; reword it and send it again.")

        def answer(preempted: Preempted) -> bool:
            waiting = preempted.root.status.waiting
            if waiting is None or waiting.approval or waiting != task.status.waiting:
                return False
            preempted.change.log(preempted.root, Received(message))
            preempted.change.keys += keys
            preempted.change.records.append(
                about(preempted.root, "answered", via=request.via, by=request.by or caller.name)
            )
            self._scheduler.resume(preempted, message)
            return True

        if task.state.running:
            accepted = await self._store.interject(task.id, message, keys)
        else:
            accepted = await self._scheduler.preempt(task.id, answer) is not None
        if not accepted and not (keys and await self._store.look_up(keys[0].digest)):
            raise not_waiting(await self.task(caller, task.id))
        return await self.get(caller, task.id)

    def _check(self, request: Request) -> None:
        count, most = len(request.message.parts), self._services.catalog.settings.limits.parts
        if not count:
            raise Invalid("The message has no parts.")
        if count > most:
            raise TooLarge(f"The message has {count:,} parts; the most is {most:,} (limits.parts).")
        for name, value in (("context id", request.context_id), ("task id", request.alias)):
            if value is not None and not is_id(value):
                raise Invalid(f"A {name} must be 1 to {LONGEST_ID} printable characters.")

    async def task(self, caller: Caller, task_id: str, card: str | None = None) -> Task:
        """One of the caller's own root tasks, by id or alias. With `card`, only one of that card's."""
        if (task := await self._find(caller, task_id, card)) is None:
            raise UnknownTask(task_id)
        return task

    async def _find(self, caller: Caller, task_id: str, card: str | None) -> Task | None:
        def visible(task: Task | None) -> bool:
            if task is None or task.parent_id or task.caller.name != caller.name:
                return False
            return caller.in_scope(task.agent) and card in (None, task.card_name, task.agent)

        if not (is_id(task_id) and reads_runs(caller)):
            return None
        if visible(task := await self._store.task(task_id)):
            return task
        aliased = await self._store.look_up(digest("alias", caller.name, card, task_id))
        return task if aliased and visible(task := await self._store.task(aliased)) else None

    async def get(self, caller: Caller, task_id: str, card: str | None = None) -> TaskView:
        return (await self._store.views([await self.task(caller, task_id, card)]))[0]

    async def list(self, caller: Caller, query: Query) -> tuple[Tasks, Position | None]:
        """A page of the caller's tasks, and the `before` of the next page if there is one."""
        return await self.page(caller, msgspec.structs.replace(query, caller=caller.name))

    def views(self, tasks: Tasks) -> AsyncIterator[Views]:
        """The logs of listed tasks, a few at a time, since each may hold large files."""
        return in_batches(self._logs, tasks)

    async def page(self, viewer: Caller, query: Query) -> tuple[Tasks, Position | None]:
        """Whatever `query` finds within the viewer's scope, whoever it belongs to."""
        if not (_answerable(query) and reads_runs(viewer)):
            return [], None
        if query.search:
            secrets = held_secrets(self._services.catalog)
            query = msgspec.structs.replace(query, search_steps=viewer.reads_all_runs, secrets=secrets)
        return await full_page(self._store.find, query, lambda task: viewer.in_scope(task.agent))

    async def count(self, caller: Caller, query: Query) -> int:
        """How many tasks fit, up to `MOST_COUNTED`: counting further would slow every list as the store grows."""
        if not (_answerable(query) and reads_runs(caller)):
            return 0
        whole = msgspec.structs.replace(query, caller=caller.name, before=None, limit=MOST_COUNTED)
        if caller.agents is not None:
            return len((await self.page(caller, whole))[0])
        return await self._store.count(whole, MOST_COUNTED)

    async def cancel(self, caller: Caller, task_id: str, card: str | None = None, *, by: str | None = None) -> TaskView:
        """`by` names an admin who acts for the caller."""
        caller.refuse_if_read_only()
        task, who = await self.task(caller, task_id, card), by or caller.name
        preempted = await self._scheduler.preempt(
            task.id, lambda preempted: end_run(preempted, State.CANCELED, "canceled", f"Canceled by {who}.", by=who)
        )
        view = await self.get(caller, task.id)
        if preempted is None:
            raise NotCancelable(f'Task "{task_id}" has already ended: it is {view.task.state}.')
        return view

    def watch(self, view: TaskView) -> Watch:
        return Watch(self._services.feeds, view)

    async def wait(self, view: TaskView, timeout: float | None = None) -> TaskView:
        """Follows a task until it ends or pauses, or `timeout` passes."""
        clock = asyncio.get_running_loop().time
        deadline = None if timeout is None else clock() + timeout
        with self.watch(view) as watch:
            while view.task.state.running and await watch.next(None if deadline is None else deadline - clock()):
                if deadline is not None and clock() >= deadline:
                    break
        return view

    async def hold(self, task: Task, call: object) -> None:
        """For a task whose client left without its id: start no further step, and cancel it unless it is picked up."""
        self._scheduler.hold(task.id, True)
        await self._store.hold(task.id, digest(task.caller.name, call), now() + PICK_UP_WINDOW)

    async def pick_up(self, caller: Caller, call: object) -> TaskView | None:
        """The task that was held for the same `call`, if there is one. Each is handed out once."""
        if (task_id := await self._store.pick_up(await offload(call, digest, caller.name, call))) is None:
            return None
        self._scheduler.hold(task_id, False)
        return await self.get(caller, task_id)


def is_id(value: str) -> bool:
    return 0 < len(value) <= LONGEST_ID and value.isprintable()


def _answerable(query: Query) -> bool:
    names = (query.caller, query.card, query.context_id, query.before and query.before[1])
    times = (query.changed_after, query.changed_before, query.before and query.before[0])
    return all(is_id(name) for name in names if isinstance(name, str)) and all(abs(at or 0) < 2**63 for at in times)
