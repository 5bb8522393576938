"""One run's page, and what can be done from it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from itertools import accumulate

from starlette.responses import Response

from isthmus.adapters.console.agents import start
from isthmus.adapters.console.approvals import progress_of
from isthmus.adapters.console.downloads import attachment, part_download
from isthmus.adapters.console.page_request import PageRequest
from isthmus.adapters.console.timeline import Turn, branches_of, transcript_of, turns_of
from isthmus.adapters.console.wording import stopped_by
from isthmus.gateway.errors import Invalid, Refusal, Unknown, WrongState
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

MOST_STEPS = 200
RUNNING_WAIT = 2
"""Seconds. A child's progress is not in its root's log, so nothing wakes the wait for it."""
PAUSED_WAIT = 8
MOST_RELATED = 12
WORKING, ENDED = "working", "ended"
"""What a message was written for, when that was not a question."""


@dataclass(frozen=True)
class _Run:
    """A run as it was read for one page."""

    view: TaskView
    """The task that the page is about."""
    root: TaskView
    children: list[TaskView]
    unread: list[Message]
    """Sent to it while it worked, and not taken in."""

    @property
    def tasks(self) -> list[Task]:
        return [each.task for each in (self.root, *self.children)]

    @property
    def version(self) -> str:
        """Changes whenever anything on the page would."""
        return f"{sum(task.seq for task in self.tasks)}-{self.root.task.usage.cost}-{len(self.unread)}"

    @property
    def writers(self) -> list[str]:
        """The admins who wrote in the caller's place."""
        return [message.by for message in (*self.view.history, *self.unread) if message.by]

    async def turns(self, page: PageRequest) -> list[Turn]:
        task = self.view.task
        asker = next((each.agent for each in self.tasks if each.id == task.parent_id), task.caller.name)
        return turns_of(self.view, asker, self.unread, await page.names([task.caller, *self.writers]))


async def _view(page: PageRequest) -> TaskView:
    return await page.gateway.oversight.run(page.viewer, page.request.path_params["id"])


async def _load(page: PageRequest) -> _Run:
    oversight, viewer, view = page.gateway.oversight, page.viewer, await _view(page)
    root = await oversight.run(viewer, view.task.root_id) if view.task.parent_id else view
    unread = await page.review.unread(view.task)
    return _Run(view, root, await oversight.tree(viewer, root.task.id), unread)


async def run_page(page: PageRequest) -> Response:
    """With `after`, it waits a little for something newer than that version, and answers 204 if nothing comes."""
    run = await _load(page)
    if (seen := page.param("after")) == run.version:
        with page.gateway.tasks.watch(run.view) as watch:
            await watch.next(RUNNING_WAIT if run.root.task.state.running else PAUSED_WAIT)
        if seen == (run := await _load(page)).version:
            return Response(None, 204)
    return await _page(page, run)


async def _page(page: PageRequest, run: _Run, refusal: Refusal | None = None) -> Response:
    gateway, viewer, root = page.gateway, page.viewer, run.root.task
    card, turns = gateway.catalog.card(root.agent), await run.turns(page)
    charges = await gateway.oversight.charges(viewer, root.id)
    children = run.tasks[1:]
    speakers = dict.fromkeys([*(task.agent for task in children), *(turn.speaker for turn in turns if not turn.asking)])
    pending = await page.pending()
    requests = [request for request in pending if request.task.id == root.id]
    asked = any("approval_id" in (message.metadata or ()) for message in run.root.history)
    decisions = await page.review.decided_in(root) if asked else []
    context = Query(caller=root.caller.name, context_id=root.context_id, limit=MOST_RELATED)
    related, more_related = await gateway.oversight.runs(viewer, context)
    return await page.render(
        "run",
        refusal,
        people=[root.caller, *stopped_by(run.view.task), *(decided.decision.by for decided in decisions)],
        pending=pending,
        requests=requests,
        progress=await progress_of(page, requests),
        # A page has buttons for one request only, so that another's never takes their place under the pointer.
        seen=page.param("seen") or next((request.approval.id for request in requests), ""),
        decisions=decisions,
        related=sorted(related, key=lambda task: task.created_at),
        more_related=more_related is not None,
        openings=await page.review.openings(related) if related[1:] else {},
        view=run.view,
        task=run.view.task,
        root=root,
        version=run.version,
        turns=turns,
        colours={speaker: f"c{position % 6}" for position, speaker in enumerate(speakers)},
        working=[task for task in children if task.parent_id == run.view.task.id and task.state.running],
        branches=branches_of(root, children[:MOST_STEPS]),
        unlisted=len(children[MOST_STEPS:]),
        charges=list(zip(charges, accumulate(charge.amount for charge in charges), strict=True))[-MOST_STEPS:],
        charge_count=len(charges),
        cap=await gateway.oversight.cap(root),
        findings=[(each.task, finding) for each in (run.root, *run.children) for finding in each.findings],
        question=root.question_id,
        written_for=root.question_id or (ENDED if root.state.finished else WORKING),
        listens=card is not None and card.listens,
        continues=root.caller.name == viewer.name and gateway.directory.allows(viewer, root.agent),
        sent=bool(page.param("sent") and run.unread),
    )


async def reply(page: PageRequest) -> Response:
    run, form = await _load(page), page.form
    root, text, written_for = run.root.task, form.get("message", ""), form.get("question", WORKING)
    try:
        if not text.strip():
            raise Invalid("Write a message first.")
        question_id = "" if written_for == WORKING else written_for
        await page.gateway.oversight.reply(page.viewer, root.id, text, once=form.get("once"), question_id=question_id)
    except Refusal as refusal:
        return await _page(page, await _load(page), refusal)
    return page.redirect("runs", root.id, sent=int(root.state.running))


async def follow_up(page: PageRequest) -> Response:
    run = await _load(page)
    try:
        root = await page.gateway.tasks.task(page.viewer, run.root.task.id)
        if page.form.get("question", ENDED) != ENDED:
            raise WrongState("The run ended before your message was sent. Send it again to start a follow-up run.")
        return await start(page, root.agent, root.context_id)
    except Refusal as refusal:
        return await _page(page, run, refusal)


async def cancel(page: PageRequest) -> Response:
    try:
        view = await page.gateway.oversight.cancel(page.viewer, page.request.path_params["id"])
    except WrongState as refusal:
        run = await _load(page)
        if run.root.task.state is not State.CANCELED:
            return await _page(page, run, refusal)
        view = run.root
    return page.redirect("runs", view.task.id)


async def transcript(page: PageRequest) -> Response:
    run = await _load(page)
    task = run.view.task
    turns, names = await run.turns(page), await page.names(stopped_by(task))
    text = await asyncio.to_thread(lambda: page.gateway.oversight.shown(transcript_of(task, turns, names)))
    return attachment(text.encode(), f"{task.agent}-{task.id}.txt")


async def run_file(page: PageRequest) -> Response:
    where, view = page.request.path_params, await _view(page)
    holders = {
        "unread": [("message", message.parts) for message in await page.review.unread(view.task)],
        "messages": [("message", message.parts) for message in view.history],
        "artifacts": [(artifact.name or artifact.id, artifact.parts) for artifact in view.artifacts],
    }.get(where["holder"], [])
    if (held := {str(position): each for position, each in enumerate(holders)}.get(where["position"])) is None:
        raise Unknown("This run has no such file.")
    return await part_download(page, *held)
