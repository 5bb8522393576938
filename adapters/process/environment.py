"""The environment of an agent's process."""

from __future__ import annotations

import logging
import os
import sys

from isthmus.gateway.agents.program import CardWithProcess
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.models.local_endpoint import LocalKey
from isthmus.gateway.models.providers import key_variables

log = logging.getLogger(__name__)

# Without SYSTEMROOT a Windows program cannot open a socket or draw a random number.
_ALWAYS = ("SYSTEMROOT",) if sys.platform == "win32" else ()


def environment(card: CardWithProcess, settings: Settings, url: str, key: LocalKey) -> dict[str, str]:
    """What the card gives, with the model endpoint at `url` in place of any provider."""
    given = {**_own(("PATH",)), **(card.env or {}), **passed_on(card.file, card.pass_env or ())}
    withheld = key_variables(settings)
    return {
        **{name: value for name, value in given.items() if name not in withheld},
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": key.secret,
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": key.secret,
    }


def passed_on(file: str, wanted: tuple[str, ...]) -> dict[str, str]:
    """The gateway's own variables that the card in `file` names."""
    if unset := [name for name in wanted if name not in os.environ]:
        log.warning("%s passes on %s, which the gateway's environment lacks.", file, ", ".join(unset))
    return _own((*_ALWAYS, *wanted))


def _own(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
