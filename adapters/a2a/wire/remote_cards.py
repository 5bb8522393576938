"""Reading a remote agent's card, of any version and however wrong its URLs."""

from urllib.parse import SplitResult, urljoin, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.calling import Binding, Interface
from isthmus.adapters.a2a.wire.cards import CARD_FILES, Skill
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.adapters.a2a.wire.requests import OLDER, ProtocolVersion
from isthmus.adapters.a2a.wire.versions import supported_version
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json

_BINDINGS: dict[str, Binding] = {"JSONRPC": "JSONRPC", "JSON-RPC": "JSONRPC", "HTTP+JSON": "HTTP+JSON"}
_MAX_DECLARED = 8


class RemoteCard(Struct, frozen=True):
    """What the gateway uses of a remote's Agent Card."""

    name: str
    description: str
    streaming: bool
    skills: tuple[Skill, ...]
    interfaces: tuple[Interface, ...]
    """Likeliest first, never empty, and all on the operator's origin. Move on at `RemoteError.wrong_interface`."""
    elsewhere: tuple[str, ...]
    """Other places that the card names. They are not to be called, but are worth a mention if nothing else works."""


def card_urls(url: str) -> list[str]:
    """Where to look for the card of the agent at `url`: beneath it, then at its origin."""
    base = urlsplit(url)
    paths = (f"{folder}/.well-known/{name}" for folder in (base.path.rstrip("/"), "") for name in CARD_FILES)
    return [base._replace(path=path, fragment="").geturl() for path in dict.fromkeys(paths)]


def read_card(value: Json, url: str) -> RemoteCard:
    """`url` is the agent's address as the operator wrote it. Raises `Invalid` only for what is no card at all."""
    card = Fields(value, "card")
    if not any(card.get(name) for name in ("name", "url", "supportedInterfaces")):
        raise Invalid('The Agent Card has no "name", "url" or "supportedInterfaces".')
    base = urlsplit(url)
    interfaces: list[Interface] = []
    elsewhere: list[str] = []
    for declared in _declared(card):
        try:
            named = urlsplit(urljoin(url, declared.url))
            if _origin(named) != _origin(base):
                elsewhere.append(f"{named.scheme}://{named.netloc.rpartition('@')[2]}"[:200])
        except ValueError:
            named = base
        for address in _addresses(named, base):
            interfaces.append(Interface(address, declared.binding, declared.protocol_version, declared.tenant))
    capabilities = card.get("capabilities")
    return RemoteCard(
        _text(card, "name"),
        _text(card, "description"),
        isinstance(capabilities, dict) and capabilities.get("streaming") is True,
        tuple(_skill(skill) for skill in _objects(card, "skills") if _text(skill, "id") or _text(skill, "name")),
        tuple(dict.fromkeys(interfaces)),
        tuple(dict.fromkeys(elsewhere)),
    )


def confined(card: RemoteCard, url: str) -> RemoteCard:
    """A card that was found at the origin of `url`, less what is outside its path: that may be another agent."""
    own = tuple(interface for interface in card.interfaces if is_beneath(interface.url, url))
    others = (interface.url.partition("?")[0][:200] for interface in card.interfaces if interface not in own)
    return replace(card, interfaces=own, elsewhere=tuple(dict.fromkeys((*card.elsewhere, *others))))


def is_beneath(address: str, url: str) -> bool:
    """Both are on one origin."""
    return f"{urlsplit(address).path}/".startswith(f"{urlsplit(url).path.rstrip('/')}/")


def _declared(card: Fields) -> list[Interface]:
    """The interfaces that the card names, newest first, and then the guesses that a silent or wrong card needs."""
    url, version = _text(card, "url"), _text(card, "protocolVersion")
    named = [
        (each, _text(each, "protocolBinding") or _text(each, "transport"), _text(each, "protocolVersion") or "1.0")
        for each in _objects(card, "supportedInterfaces")
    ]
    if url:
        # 0.2 began without `protocolVersion`, but had already dropped `authentication`.
        version = version or ("0.1" if card.get("authentication") else "0.3")
        named.append((card, _text(card, "preferredTransport"), version))
    named += [(each, _text(each, "transport"), version or "0.3") for each in _objects(card, "additionalInterfaces")]
    found = []
    for fields, transport, spoken in named:
        binding, protocol_version = _BINDINGS.get(transport.upper() or "JSONRPC"), supported_version(spoken)
        if binding and protocol_version and (binding == "JSONRPC" or protocol_version not in OLDER):
            found.append(Interface(_text(fields, "url"), binding, protocol_version, _text(fields, "tenant") or None))
    found.sort(key=lambda interface: interface.protocol_version, reverse=True)
    guesses: tuple[ProtocolVersion, ...] = ("0.3", "1.0", "0.1")
    guessed = [Interface(url, "JSONRPC", protocol_version) for protocol_version in guesses]
    return [*found[:_MAX_DECLARED], *guessed, Interface(url, "HTTP+JSON", "plain")]


def same_origin(one: str, other: str) -> bool:
    try:
        return _origin(urlsplit(one)) == _origin(urlsplit(other))
    except ValueError:
        return False


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _addresses(named: SplitResult, base: SplitResult) -> list[str]:
    """Where on the operator's origin an endpoint that the card puts at `named` may really be."""
    prefix, path = base.path.rstrip("/"), named.path or "/"
    if prefix and f"{path}/".startswith(f"{prefix}{prefix}/"):
        paths = [path.removeprefix(prefix), path]
    elif f"{path}/".startswith(f"{prefix}/"):
        paths = [path, base.path]
    else:
        # The card knows nothing of the proxy's prefix, or it is the origin's card and not this agent's own.
        paths = [base.path, f"{prefix}/{path.lstrip('/')}", path]
    return [base._replace(path=each or "/", query=base.query or named.query, fragment="").geturl() for each in paths]


def _skill(skill: Fields) -> Skill:
    skill_id, name = _text(skill, "id"), _text(skill, "name")
    tags, examples = (
        tuple(each for each in _list(skill, field) if isinstance(each, str)) for field in ("tags", "examples")
    )
    return Skill(skill_id or name, name or skill_id, _text(skill, "description"), tags, examples)


def _text(fields: Fields, name: str) -> str:
    value = fields.get(name)
    return value if isinstance(value, str) else ""


def _list(fields: Fields, name: str) -> list[Json]:
    value = fields.get(name)
    return value if isinstance(value, list) else []


def _objects(fields: Fields, name: str) -> list[Fields]:
    return [Fields(each, name) for each in _list(fields, name) if isinstance(each, dict)]
