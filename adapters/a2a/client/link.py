"""What is stored about a remote task: enough for any process to follow, answer or cancel it."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.discovery import Route
from isthmus.adapters.a2a.wire.remote_cards import same_origin
from isthmus.adapters.a2a.wire.replies import Update
from isthmus.gateway.jobs.history import REMEMBERED
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.json import Json

STEP = "remote"


class Link(Struct, frozen=True, omit_defaults=True):
    """The remote task that one of ours stands for, and the route to it."""

    route: Route
    task_id: str | None = None
    context_id: str | None = None

    @staticmethod
    def stored(steps: Mapping[str, Json]) -> Link | None:
        return msgspec.convert(steps[STEP], Link) if steps.get(STEP) else None

    def after(self, update: Update) -> Link:
        return Link(self.route, update.task_id or self.task_id, update.context_id or self.context_id)


async def earlier_context(job: Job, card: A2ACard) -> str | None:
    """The remote's context from this caller's earlier tasks in ours. Our own context's id is never sent."""
    # Nearly always the last task knows, and then the others need not be read.
    for most in (1, REMEMBERED) if job.info.task.follows else ():
        for view in reversed(await job.history.earlier(most)):
            link = Link.stored(await job.history.steps_of(view.task.id))
            if link and link.context_id and same_origin(link.route.interface.url, card.endpoint or card.url):
                return link.context_id
    return None
