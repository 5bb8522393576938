"""What an Agent Card's signature may be over. Signers differ on which fields count, and on empty values."""

from __future__ import annotations

from isthmus.adapters.a2a.wire.codec import Object
from isthmus.gateway.json import Json

Shape = dict[str, "Shape | None"]
"""The fields of an object, or of each in a list. None takes a value whole, and `*` stands for any name."""


def _shape(whole: str, **nested: Shape) -> Shape:
    return {**dict.fromkeys(whole.split()), **nested}


_SCHEME_NAMES = {
    "apiKey": "apiKeySecurityScheme",
    "http": "httpAuthSecurityScheme",
    "oauth2": "oauth2SecurityScheme",
    "openIdConnect": "openIdConnectSecurityScheme",
    "mutualTLS": "mtlsSecurityScheme",
}
_SCHEME = _shape(
    "",
    apiKeySecurityScheme=_shape("description location name"),
    httpAuthSecurityScheme=_shape("description scheme bearerFormat"),
    oauth2SecurityScheme=_shape("description flows oauth2MetadataUrl"),
    openIdConnectSecurityScheme=_shape("description openIdConnectUrl"),
    mtlsSecurityScheme=_shape("description"),
)
_CARD = _shape(
    "name description version documentationUrl iconUrl securityRequirements defaultInputModes defaultOutputModes",
    supportedInterfaces=_shape("url protocolBinding tenant protocolVersion"),
    provider=_shape("url organization"),
    capabilities=_shape(
        "streaming pushNotifications extendedAgentCard", extensions=_shape("uri description required params")
    ),
    securitySchemes={"*": _SCHEME},
    skills=_shape("id name description tags examples inputModes outputModes securityRequirements"),
)
"""The fields of A2A 1.0."""

_FALSE_BY_DEFAULT = ("required", "pkceRequired")
_OPTIONAL_LISTS = ("list", "examples", "inputModes", "outputModes", "extensions", "securityRequirements")


def forms_to_sign(card: Object) -> list[Object]:
    """As `a2a-sdk` reads it, as the specification does, and whole. Only the last covers the fields of 0.3."""
    as_sdk = _without_empty(_fitted(_with_schemes_rebuilt(card), _CARD))
    return _distinct([as_sdk, _without_defaults(_fitted(card, _CARD)), card])


def forms_to_check(card: Object) -> list[Object]:
    """Each reading of a card that its signer may have had, the fullest first."""
    whole = {name: value for name, value in card.items() if name != "signatures"}
    readings = [whole, _fitted(whole, _CARD), _fitted(_with_schemes_rebuilt(whole), _CARD)]
    spare = [_without_defaults(reading) for reading in readings]
    return _distinct([*readings, *spare, *(_without_empty(reading) or {} for reading in spare)])


def _distinct(forms: list[Object]) -> list[Object]:
    return [form for position, form in enumerate(forms) if form not in forms[:position]]


def _fitted(value: Json, shape: Shape | None) -> Json:
    if shape is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_fitted(item, shape) for item in value]
    known = (name for name in value if name in shape or "*" in shape)
    return {name: _fitted(value[name], shape.get("*") or shape[name]) for name in known if value[name] is not None}


def _with_schemes_rebuilt(card: Object) -> Object:
    """Where a security scheme has the `type` of 0.3, the SDK reads only its fields of 0.3."""
    schemes = card.get("securitySchemes")
    if not isinstance(schemes, dict):
        return card
    return card | {"securitySchemes": {name: _rebuilt(scheme) for name, scheme in schemes.items()}}


def _rebuilt(scheme: Json) -> Json:
    name = _SCHEME_NAMES.get(str(scheme.get("type"))) if isinstance(scheme, dict) else None
    return {name: scheme | {"location": scheme.get("in")}} if name else scheme


def _without_defaults(value: Json) -> Json:
    """The specification's rule: a field at its default is left out, unless it is required. `params` is free JSON."""
    if isinstance(value, list):
        return list(map(_without_defaults, value))
    if not isinstance(value, dict):
        return value
    kept = {name: item for name, item in value.items() if not _is_default(name, item)}
    return {name: item if name == "params" else _without_defaults(item) for name, item in kept.items()}


def _is_default(name: str, value: Json) -> bool:
    if name in _FALSE_BY_DEFAULT:
        return value is False
    return name in (*_OPTIONAL_LISTS, "securitySchemes", "tenant") and value in ("", [], {})


def _without_empty(value: Json) -> Json:
    """The SDK's rule: every null and every empty string, list and object is left out. None if nothing is left."""
    if isinstance(value, dict):
        members = ((name, _without_empty(item)) for name, item in value.items())
        return {name: item for name, item in members if item is not None} or None
    if isinstance(value, list):
        return [item for item in map(_without_empty, value) if item is not None] or None
    return None if value == "" else value
