"""The variables that a bundle asks for at install."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from isthmus.adding.secrecy import names_a_secret
from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.program import CardWithProcess
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.gateway.models.providers import Access, all_providers, key_variables
from isthmus.gateway.names import card_of

_THE_MACHINES_OWN = re.compile(
    r"PATH|PATHEXT|HOME|USER|USERNAME|LOGNAME|SHELL|TERM|LANG|TZ|PWD|TE?MP|TMPDIR|COMSPEC|WINDIR|PROGRAMFILES"
    r"|(LOCAL)?APPDATA|USERPROFILE|HOME(DRIVE|PATH)|SYSTEM(ROOT|DRIVE)|PROCESSOR_ARCHITECTURE|VIRTUAL_ENV"
    r"|(LC_|XDG_|PYTHON|ISTHMUS_).*",
    re.IGNORECASE,
)
_VENDORS = {
    "ANTHROPIC_API_KEY": "Anthropic API key",
    "OPENAI_API_KEY": "OpenAI API key",
    "AWS_BEARER_TOKEN_BEDROCK": "Amazon Bedrock API key",
    "AWS_REGION": "Amazon Bedrock region",
    "ANTHROPIC_FOUNDRY_API_KEY": "Microsoft Foundry API key",
    "ANTHROPIC_FOUNDRY_RESOURCE": "Microsoft Foundry resource",
    "ANTHROPIC_VERTEX_PROJECT_ID": "Google Cloud project",
    "CLOUD_ML_REGION": "Google Cloud region",
}
_MAY_HOLD_A_PASSWORD = re.compile(
    r"(DATABASE|DB|POSTGRES|SQL|REDIS|MONGO|AMQP|SMTP)\w*_UR[LI]$|CONNECTION_STRING|_PROXY$", re.IGNORECASE
)
_ACRONYMS = ("API", "URL", "ID", "AWS", "DB", "DSN", "MCP")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Question:
    """One field of the form that the application shows at install."""

    variable: str
    title: str
    sensitive: bool
    required: bool = True
    cards: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        more = len(self.cards) - _MOST_NAMED
        users = ", ".join(self.cards[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        text = f"Used by {users}, as {self.variable}."
        if not self.required:
            text += " Agents that do not need it work without it."
        # The application fills values in with JavaScript's `replace`, for which these pairs are special.
        return text if self.variable in _VENDORS else f"{text} If it contains $$, $&, $` or $', type every $ twice."


def questions_for(cards: Mapping[str, Card], settings: Settings, read: Mapping[str, Collection[str]]) -> list[Question]:
    """`read` has the variables that each card's source reads. Only one that every agent needs is required."""
    asked: dict[str, list[Question]] = {}
    for name, card in sorted(cards.items()):
        for question in _questions(card, settings, read[name]):
            asked.setdefault(question.variable, []).append(replace(question, cards=(name,)))
    roster = Roster(cards, ())
    reaches = [set(map(card_of, roster.reach([name]))) for name, card in cards.items() if card.visibility != "internal"]
    questions = []
    for _, same in sorted(asked.items()):
        needing = {each.cards[0] for each in same if each.required}
        questions.append(
            replace(
                same[0],
                sensitive=any(each.sensitive for each in same),
                required=all(reach & needing for reach in reaches),
                cards=tuple(dict.fromkeys(each.cards[0] for each in same)),
            )
        )
    return questions


def may_be_secret(variable: str) -> bool:
    return names_a_secret(variable) or bool(_MAY_HOLD_A_PASSWORD.search(variable))


def accesses_of(card: Card, settings: Settings) -> list[Access]:
    """The providers that it calls. An agent's own code may call any, through the model endpoint."""
    if isinstance(card, ClaudeCard):
        access = card.access(settings)
        return [access] if access else []
    if not isinstance(card, CardWithProcess) or (isinstance(card, PythonCard) and card.entry == "isthmus.review:agent"):
        return []
    return [Access(provider) for provider in all_providers(settings).values()]


def _questions(card: Card, settings: Settings, read: Iterable[str]) -> Iterator[Question]:
    for access in accesses_of(card, settings):
        for question in _for_provider(access):
            yield replace(question, required=question.required and isinstance(card, ClaudeCard))
    if isinstance(card, ClaudeCard):
        return
    if isinstance(card, CardWithCredential):
        yield from _for_remote(card)
    secrets = card.secret_variables()
    passed = variables_in(card)
    given = {
        *(getattr(card, "env", None) or ()),
        *(key_variables(settings) if isinstance(card, CardWithProcess) else ()),
    }
    for name in sorted({*passed, *read} - given):
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _THE_MACHINES_OWN.fullmatch(name):
            yield Question(name, _title(name), name in secrets or may_be_secret(name), required=name in passed)


def _for_provider(access: Access) -> Iterator[Question]:
    provider = access.provider
    for name in access.key_variables[:1]:
        yield Question(name, _title(name), sensitive=True, required=access.needs_key)
    for name in provider.headers_env.values():
        yield Question(name, _title(name), sensitive=True)
    places = {
        "bedrock": {"AWS_REGION": provider.region},
        "vertex": {"CLOUD_ML_REGION": provider.region, "ANTHROPIC_VERTEX_PROJECT_ID": provider.project},
        "foundry": {"ANTHROPIC_FOUNDRY_RESOURCE": access.base_url or provider.base_url},
    }
    for name, written in places.get(provider.api, {}).items():
        if not written:
            yield Question(name, _title(name), sensitive=False)


def _for_remote(card: CardWithCredential) -> Iterator[Question]:
    if card.token_env:
        yield Question(card.token_env, f"Access token for {card.name}", sensitive=True)
    if card.oauth and card.oauth.client_secret_env:
        yield Question(card.oauth.client_secret_env, f"Client secret for {card.name}", sensitive=True)
    for header, name in (card.headers_env or {}).items():
        yield Question(name, f"{header} for {card.name}", sensitive=True)
    if card.pay:
        yield Question(card.pay.wallet_key_env, f"Private key of the wallet that pays {card.name}", sensitive=True)


def _title(variable: str) -> str:
    words = " ".join(word if word in _ACRONYMS else word.lower() for word in variable.upper().split("_") if word)
    return _VENDORS.get(variable) or words[:1].upper() + words[1:] or variable
