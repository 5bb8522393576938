"""A conversation's turn, for an agent that has only the text to go by."""

from collections.abc import Sequence

from isthmus.gateway.jobs.job import CallOptions
from isthmus.gateway.tasks.labels import labelled
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text


def for_program(parts: Sequence[Part], options: CallOptions) -> tuple[Part, ...]:
    """Each speaker is named and the agent's duties are added, as for a remote. A lone speaker's text goes as it is."""
    parts = (*parts, Text(options.duties, sender=GATEWAY)) if options.duties else tuple(parts)
    return parts if options.works_alone and len({part.sender for part in parts}) == 1 else labelled(parts)
