"""Checking each target for `isthmus check --live`, and sending it a trial notification."""

from __future__ import annotations

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.notify.addresses import Address
from isthmus.adapters.notify.channel import Undelivered, Unusable
from isthmus.adapters.notify.letters import Letters
from isthmus.adapters.notify.sender import GONE
from isthmus.adapters.notify.wording import TRIAL
from isthmus.gateway.clock import now
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.config.problems import Severity
from isthmus.gateway.storage.notices import Notice, Outbox
from isthmus.gateway.tasks.parts import new_id


async def check_target(
    target: NotifyTarget, outbox: Outbox, outbound: Outbound, letters: Letters, *, trial: bool
) -> tuple[str, Severity] | None:
    """What is wrong with it, if anything."""
    name, address = target.url_env, Address(target)
    try:
        channel = await address.channel(outbound)
        if trial:
            notice = Notice(id=f"msg_{new_id()}", type=TRIAL, at=now(), path="/console", data={})
            await channel.send(await letters.write(notice, with_text=False))
    except Unusable as unusable:
        return str(unusable), "error"
    except Undelivered as failure:
        return f"{name} did not take the trial notification. {failure}", "error"
    if await outbox.gone(name) == address.digest:
        if not trial:
            return f"{name} has answered with HTTP 410. {GONE}", "error"
        await outbox.set_gone(name, None)
    return (channel.caution, "warning") if channel.caution else None
