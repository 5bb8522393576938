"""The entry point of the `code-review` card."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from isthmus.gateway.kinds.review.review import review
from isthmus.gateway.tasks.parts import Data, Part, Text

if TYPE_CHECKING:
    from isthmus.gateway.kinds.python.run import Run

# Up to this many characters, a review costs little more than handing it to a thread would.
_INLINE = 2000


async def agent(run: Run) -> list[Part]:
    if run.data is None and len(run.text) + sum(len(file.content or b"") for file in run.files) <= _INLINE:
        report, data = review(run.text, None, run.files)
    else:
        report, data = await asyncio.to_thread(review, run.text, run.data, run.files)
    return [Text(report), Data(data)]
