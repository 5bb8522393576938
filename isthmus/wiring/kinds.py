"""The kinds of card: those that are built in, and those that other distributions add."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.command.card import CommandCard
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.gateway.agents.card import Card, CardClasses
from isthmus.gateway.config.problems import HomeError, Problem
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.model.card import ClaudeCard, ModelCard
from isthmus.gateway.kinds.python.card import PythonCard

if TYPE_CHECKING:
    from isthmus.adapters.http.client import Outbound
    from isthmus.adapters.http.credentials import Credentials
    from isthmus.adapters.process.children import Children
    from isthmus.adapters.store.database import Database
    from isthmus.gateway.config.providers import Api
    from isthmus.gateway.home.live import Home
    from isthmus.gateway.identity.vault import Vault
    from isthmus.gateway.jobs.kind import Kind
    from isthmus.gateway.models.local_endpoint import LocalEndpoint
    from isthmus.gateway.models.model import Model
    from isthmus.gateway.service.directory import Directory

ENTRY_POINTS = "isthmus.kinds"


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a running gateway has for a kind to be built from."""

    home: Home
    database: Database
    outbound: Outbound
    credentials: Credentials
    vault: Vault
    directory: Directory
    models: Mapping[Api, Model]
    endpoint: LocalEndpoint
    children: Children


@dataclass(frozen=True)
class KindSpec:
    """One kind of card. `create` runs only in a gateway, so it is the place to import what is slow."""

    card: type[Card]
    create: Callable[[Resources], Kind[Any]]


def _model(resources: Resources) -> Kind[ClaudeCard]:
    from isthmus.adapters.store.notes import NoteRows
    from isthmus.gateway.kinds.model.kind import ModelKind
    from isthmus.gateway.kinds.model.memory import Memory

    memory = Memory(NoteRows(resources.database))
    salt = resources.vault.derive("canary")
    return ModelKind(resources.home, resources.models, memory, resources.directory.tools_of, salt)


def _python(resources: Resources) -> Kind[PythonCard]:
    from isthmus.adapters.frameworks.kind import PythonKind

    return PythonKind(resources.home, resources.children, resources.endpoint)


def _command(resources: Resources) -> Kind[CommandCard]:
    from isthmus.adapters.command.kind import CommandKind

    return CommandKind(resources.children, resources.endpoint)


def _a2a(resources: Resources) -> Kind[A2ACard]:
    from isthmus.adapters.a2a.client.kind import A2AKind

    return A2AKind(resources.home, resources.credentials)


def _mcp(resources: Resources) -> Kind[McpCard]:
    from isthmus.adapters.mcp.client.kind import McpKind

    return McpKind(resources.home, resources.credentials, resources.children)


def _conversation(resources: Resources) -> Kind[ConversationCard]:
    from isthmus.gateway.kinds.conversation.kind import ConversationKind

    return ConversationKind()


BUILT_IN = {
    "claude": KindSpec(ClaudeCard, _model),
    "python": KindSpec(PythonCard, _python),
    "a2a": KindSpec(A2ACard, _a2a),
    "mcp": KindSpec(McpCard, _mcp),
    "conversation": KindSpec(ConversationCard, _conversation),
    "model": KindSpec(ModelCard, _model),
    "command": KindSpec(CommandCard, _command),
}


@cache
def installed_kinds() -> dict[str, KindSpec]:
    """Every kind, by name. Raises `HomeError` if a distribution's is unusable."""
    kinds = dict(BUILT_IN)
    for entry_point in entry_points(group=ENTRY_POINTS):
        if entry_point.name in kinds:
            raise _unusable(entry_point, "another kind already has that name.")
        kinds[entry_point.name] = _load(entry_point)
    return kinds


def card_classes() -> CardClasses:
    return {name: spec.card for name, spec in installed_kinds().items()}


def _load(entry_point: EntryPoint) -> KindSpec:
    try:
        spec = entry_point.load()
    except Exception as error:
        raise _unusable(entry_point, f"importing it failed with {error!r}.") from error
    if not (isinstance(spec, KindSpec) and isinstance(spec.card, type) and issubclass(spec.card, Card)):
        raise _unusable(entry_point, f"{entry_point.value} is not a KindSpec with a subclass of Card.")
    name, field = entry_point.name, spec.card.model_fields.get("kind")
    if field is None or field.default != name:
        raise _unusable(entry_point, f'its card needs the field kind: Literal["{name}"] = "{name}".')
    return spec


def _unusable(entry_point: EntryPoint, cause: str) -> HomeError:
    distribution = entry_point.dist.name if entry_point.dist else entry_point.module
    message = f'its kind "{entry_point.name}" cannot be used: {cause} Mend or uninstall it.'
    return HomeError([Problem(distribution, None, message)])
