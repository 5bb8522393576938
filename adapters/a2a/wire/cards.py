"""The Agent Cards that are served."""

from msgspec import Struct

from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.fields import present
from isthmus.adapters.a2a.wire.requests import OLDER
from isthmus.adapters.a2a.wire.versions import supported_version
from isthmus.gateway.agents.card import ANYTHING
from isthmus.gateway.identity.signatures import Signature

CARD_FILES = ("agent-card.json", "agent.json")
"""The names under `.well-known/`, newest first."""


class Skill(Struct, frozen=True):
    """One skill in an Agent Card."""

    id: str
    name: str
    description: str
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()


class CardSignatures(Struct, frozen=True):
    """The signatures of each of an agent's two cards."""

    pure: tuple[Signature, ...] = ()
    merged: tuple[Signature, ...] = ()


class Profile(Struct, frozen=True):
    """What a card says about an agent."""

    name: str
    description: str
    version: str
    url: str
    """Its JSON-RPC endpoint. HTTP+JSON is at `rest` beneath it."""
    skills: tuple[Skill, ...] = ()
    """With none, the agent as a whole is its one skill."""
    input_modes: tuple[str, ...] = ANYTHING
    output_modes: tuple[str, ...] = ANYTHING
    owner: str | None = None
    signatures: CardSignatures = CardSignatures()


def card_for(profile: Profile, file_name: str, version: str | None) -> Object:
    """The card for a request with this `A2A-Version`. Serve it with `Vary: A2A-Version`.

    Older clients cannot read a pure 1.0 card and send no version, so only a client that names 1.0 gets one.
    For the extended card, pass the call's `codec.protocol_version` as the version.
    """
    pure = file_name == CARD_FILES[0] and supported_version(version or "") not in (None, *OLDER)
    card = pure_card(profile) if pure else merged_card(profile)
    signatures = profile.signatures.pure if pure else profile.signatures.merged
    return card | present(signatures=[signature._asdict() for signature in signatures] or None)


def pure_card(profile: Profile) -> Object:
    """A card with only the fields of 1.0."""
    url = _endpoint(profile)
    skills = profile.skills or (Skill(profile.name, profile.name, profile.description),)
    return present(
        name=profile.name,
        description=profile.description,
        version=profile.version,
        provider={"organization": profile.owner, "url": url} if profile.owner else None,
        supportedInterfaces=[
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            {"url": f"{url}rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"},
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
        ],
        capabilities={"streaming": True, "pushNotifications": True, "extendedAgentCard": True},
        securitySchemes={"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        securityRequirements=[{"schemes": {"bearer": {"list": []}}}],
        defaultInputModes=list(profile.input_modes),
        defaultOutputModes=list(profile.output_modes),
        skills=[_skill(skill, profile) for skill in skills],
    )


def merged_card(profile: Profile) -> Object:
    """A card with the fields of every version."""
    card = pure_card(profile)
    card["securitySchemes"]["bearer"] |= {"type": "http", "scheme": "bearer"}
    return card | {
        "url": _endpoint(profile),
        "protocolVersion": "0.3.0",
        "preferredTransport": "JSONRPC",
        "supportsAuthenticatedExtendedCard": True,
        "security": [{"bearer": []}],
        "authentication": {"schemes": ["Bearer"]},
    }


def _endpoint(profile: Profile) -> str:
    # Without the slash, the JavaScript SDK drops the last segment.
    return profile.url.rstrip("/") + "/"


def _skill(skill: Skill, profile: Profile) -> Object:
    return present(
        id=skill.id,
        name=skill.name,
        description=skill.description,
        tags=list(skill.tags or (skill.id,)),
        examples=list(skill.examples) or None,
        inputModes=list(profile.input_modes),
        outputModes=list(profile.output_modes),
    )
