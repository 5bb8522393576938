"""What is added to a notice as it is sent: the gateway's address, and message text if the target asks for it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from isthmus.adapters.notify.channel import Letter
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.offload import offload
from isthmus.gateway.storage.notices import Notice
from isthmus.gateway.tasks.parts import Part, wording

LONGEST_TEXT = 2000


class Letters:
    """Reads text from the task itself, so that none is left to send once its caller has been erased."""

    def __init__(self, gateway: Gateway, base_url: Callable[[], Awaitable[str]]) -> None:
        self._gateway = gateway
        self._base_url = base_url

    async def write(self, notice: Notice, *, with_text: bool) -> Letter:
        parts = await self._parts(notice) if with_text else ()
        text = await offload(parts, self._shown, parts) if parts else None
        return Letter(notice, await self._base_url() + notice.path, text)

    async def _parts(self, notice: Notice) -> tuple[Part, ...]:
        if notice.type not in ("approval.waiting", "run.failed"):
            return ()
        if (task := await self._gateway.services.store.task(notice.data["task_id"])) is None:
            return ()
        if notice.type == "run.failed":
            return task.status.message.parts if task.status.message else ()
        approval = task.status.waiting.approval if task.status.waiting else None
        return approval.parts if approval and approval.id == notice.data["approval_id"] else ()

    def _shown(self, parts: tuple[Part, ...]) -> str:
        text = self._gateway.oversight.shown(wording(parts))
        return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"
