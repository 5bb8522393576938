"""Looking at runs and spend as an operator does: everybody's as an admin or with a role, and else one's own."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.clock import FOR_EVER, now
from isthmus.gateway.errors import Forbidden, UnknownTask
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.limits import CALLERS_OWN, granted
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.policy.ledger import Account, Balance, Charge, Payer, accounts_of, period_around
from isthmus.gateway.policy.resolution import Budget
from isthmus.gateway.policy.spend import BudgetUse, Spend, SpendReports
from isthmus.gateway.service.policy_in_force import policy_in_force
from isthmus.gateway.service.roles import reads_run, reads_spend
from isthmus.gateway.service.tasks import Request, TaskService, is_id
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.parts import Message, Text
from isthmus.gateway.tasks.task import Task, TaskView


class Oversight:
    """Reads runs and spend for the console and the command line."""

    def __init__(self, services: Services, tasks: TaskService, reports: SpendReports) -> None:
        self._services = services
        self._store = services.store
        self._tasks = tasks
        self._reports = reports

    async def runs(self, viewer: Caller, query: Query) -> tuple[list[Task], Position | None]:
        """A page of root tasks, and the `before` of the next page if there is one."""
        if not viewer.reads_all_runs and query.caller not in (None, viewer.name):
            return [], None
        return await self._tasks.page(viewer, query if viewer.reads_all_runs else replace(query, caller=viewer.name))

    async def run(self, viewer: Caller, task_id: str) -> TaskView:
        """A root, or for an admin or auditor a task under one."""
        task = await self._task(viewer, task_id)
        # A child holds what no protocol gives the caller: an internal card's output, or a result not yet signed off.
        if task.parent_id and not viewer.reads_all_runs:
            raise Forbidden("Only an admin or an auditor can read what was said in a step of a run.")
        return (await self._store.views([task]))[0]

    async def tree(self, viewer: Caller, task_id: str) -> list[TaskView]:
        """Every task under the root of the run, oldest first. Check `reads_all_runs` before showing their text."""
        return await self._store.views(await self._store.children((await self._task(viewer, task_id)).root_id))

    async def charges(self, viewer: Caller, task_id: str) -> list[Charge]:
        """Each paid step of the run, in order. The last of a charge's `tasks` is the one that spent."""
        root = await self._root(viewer, task_id)
        until = root.updated_at if root.state.finished else FOR_EVER
        return await self._reports.charges(root.id, root.caller.name, root.created_at, until)

    async def cap(self, root: Task) -> tuple[int, str]:
        """The run's cost cap as it now stands, approvers' grants included, and where it comes from."""
        rule = (await policy_in_force(self._services.catalog, self._store, root.caller, root.agent, root.id)).run.cost
        assert rule is not None, "a root always has a cap"
        amount = rule.value + sum(each.grant for each in granted(await self._store.steps(root.id), "cost"))
        if root.max_cost is not None and root.max_cost < amount:
            return root.max_cost, CALLERS_OWN
        return amount, str(rule.source)

    async def cancel(self, viewer: Caller, task_id: str) -> TaskView:
        """Cancels the whole run."""
        viewer.refuse_if_read_only()
        root = await self._root(viewer, task_id)
        return await self._tasks.cancel(root.caller, root.id, by=viewer.name)

    async def reply(
        self, viewer: Caller, task_id: str, text: str, *, once: str | None = None, question_id: str | None = None
    ) -> TaskView:
        """Answers the run's question, or joins its conversation. An admin may do so for its caller.

        `once` and `question_id` are as in `Request`.
        """
        viewer.refuse_if_read_only()
        root = await self._root(viewer, task_id)
        message = Message("user", (Text(text),))
        request = Request(agent=None, message=message, task_id=root.id, via="console", by=viewer.name)
        return await self._tasks.send(root.caller, replace(request, once=once, question_id=question_id))

    async def spend(self, viewer: Caller, since: int = 0, until: int = FOR_EVER) -> list[Spend]:
        if not reads_spend(viewer):
            return []
        return await self._reports.spend(None if viewer.reads_all_spend else viewer.name, since, until)

    async def budgets(self, viewer: Caller) -> list[BudgetUse]:
        """The budgets that the viewer draws on, or with `reads_all_spend` every one drawn on this period."""
        if not reads_spend(viewer):
            return []
        catalog, at = self._services.catalog, now()
        periods = {rule.period for policy in catalog.policies for rule in policy.budgets or ()}
        balances = {period: await self._reports.balances(period_around(period, at)[0]) for period in periods}
        callable_cards = [] if viewer.role else filter(viewer.in_scope, catalog.cards)
        payers = {Payer(viewer.name, viewer.groups, (name,)) for name in callable_cards}
        drew = {payer for each in balances.values() for payer in each}
        payers |= {payer for payer in drew if viewer.reads_all_spend or payer.caller == viewer.name}
        drawn: dict[tuple[Budget, Account], None] = {}
        for payer in payers:
            for budget in catalog.policy(Caller(payer.caller, payer.groups), payer.path).budgets:
                drawn.update({(budget, account): None for account in accounts_of(budget, payer, at)})
        by_subject: dict[tuple[str, str], list[tuple[Payer, Balance]]] = defaultdict(list)
        for period, each in balances.items():
            for payer, balance in each.items():
                for subject in set(payer.subjects):
                    by_subject[period, subject].append((payer, balance))
        uses = []
        for budget, account in drawn:
            counted = [
                balance for payer, balance in by_subject[budget.period, account.subject] if account.counts(payer)
            ]
            total = Balance(sum(each.spent for each in counted), sum(each.reserved for each in counted))
            uses.append(BudgetUse(budget, account, total))
        return sorted(uses, key=lambda use: (-use.balance.spent / max(use.budget.limit, 1), use.account.whose))

    def shown(self, text: str) -> str:
        """Text without keys and tokens. What agents say is stored that way, but what callers say is kept as it came."""
        return Redactor(held_secrets(self._services.catalog)).text(text)[0]

    def redacted(self, message: Message) -> Message:
        return replace(message, parts=Redactor(held_secrets(self._services.catalog)).parts(message.parts)[0])

    async def _task(self, viewer: Caller, task_id: str) -> Task:
        task = await self._store.task(task_id) if is_id(task_id) else None
        root = await self._store.task(task.root_id) if task and task.parent_id else task
        if not (task and root and reads_run(viewer, root.caller.name, root.agent)):
            raise UnknownTask(task_id)
        return task

    async def _root(self, viewer: Caller, task_id: str) -> Task:
        task = await self._task(viewer, task_id)
        return await self._task(viewer, task.root_id) if task.parent_id else task
