"""An entry of `notify` in the settings."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from isthmus.gateway.config.problems import quoted, suggestion
from isthmus.gateway.config.values import Filled, Flag, Name, Section, Several, Variable
from isthmus.gateway.names import fits

EventType = Literal[
    "approval.waiting",
    "approval.decided",
    "budget.warning",
    "budget.spent",
    "run.failed",
    "guard.blocked",
    "remote.down",
    "config.broken",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)


def _event_pattern(text: str) -> str:
    pattern = text.lower()
    if fits(EVENT_TYPES, (pattern,)):
        return pattern
    family = f"{pattern}.*"
    advice = f' Did you mean "{family}"?' if fits(EVENT_TYPES, (family,)) else suggestion(pattern, EVENT_TYPES)
    raise ValueError(f"has {quoted(text)}, which fits no event.{advice or f' They are: {_LISTED}.'}")


_LISTED = ", ".join(EVENT_TYPES)


class NotifyTarget(Section):
    url_env: Variable = Field(
        description="The variable that holds the address: an HTTP one for Standard Webhooks, or an Apprise URL."
    )
    secret_env: Variable | None = Field(
        default=None, description="For an HTTP address: the variable that holds the signing secret, `whsec_...`."
    )
    events: Annotated[Several[Annotated[Name, AfterValidator(_event_pattern)]], Filled] | None = Field(
        default=None, description=f"The events to send, as names or globs. Default: all of {_LISTED}."
    )
    message_text: Flag = Field(default=False, description="Includes what waits for approval, and why a run failed.")

    def wants(self, event: str) -> bool:
        return fits((event,), self.events)
