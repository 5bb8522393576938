"""What another distribution needs to add a kind of card. See docs/new-kinds.md."""

from isthmus.gateway.agents.card import Card, CardWithTools
from isthmus.gateway.config.values import Section, Variable
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.jobs.reservation import Quote
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import Artifact, Message
from isthmus.wiring.kinds import KindSpec, Resources

__all__ = [
    "Answer",
    "Artifact",
    "Card",
    "CardWithTools",
    "Job",
    "Kind",
    "KindSpec",
    "Message",
    "Quote",
    "Resources",
    "Section",
    "Stopped",
    "Usage",
    "Variable",
]
