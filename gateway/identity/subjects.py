"""What an outside issuer's claims must say, and the caller that they stand for."""

from collections.abc import Iterable, Mapping
from typing import Any

from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.callers import Caller

Claims = Mapping[str, Any]

CLOCK_SKEW = 30
"""Seconds by which an issuer's clock may run ahead of ours. Expiry gets no such allowance."""


def has_audience(claims: Claims, audience: str) -> bool:
    found = claims.get("aud")
    return audience in found if isinstance(found, list) else audience == found


def check_claims(claims: Claims, issuer: str, audience: str, now: float) -> None:
    """`now` is in Unix seconds."""
    expires, starts = claims.get("exp"), claims.get("nbf", 0)
    if claims.get("iss") != issuer:
        raise Unauthenticated("The token is from another issuer.")
    if not has_audience(claims, audience):
        raise Unauthenticated("The token is for another audience.")
    if not isinstance(expires, int | float) or not isinstance(starts, int | float):
        raise Unauthenticated('The token needs a time in "exp", and in "nbf" if it has one.')
    if expires <= now:
        raise Unauthenticated("The token is expired.")
    if starts > now + CLOCK_SKEW:
        raise Unauthenticated("The token is not valid yet.")
    if "cnf" in claims:
        raise Unauthenticated("The token is bound to a key, and the gateway takes only Bearer tokens.")


def subject_of(claims: Claims, issuer: IssuerSettings) -> Caller:
    subject = claims.get("sub")
    if not isinstance(subject, str) or not _is_name(subject):
        raise Unauthenticated('The token names no subject in "sub".')
    listed = groups_claim(claims, issuer)
    names = [each for each in (listed if isinstance(listed, list) else [listed]) if _is_name(each)]
    groups = tuple(f"{issuer.name}:{name}" for name in names)
    return Caller(f"{issuer.name}:{subject}", groups, is_admin(groups, issuer))


def groups_claim(claims: Claims, issuer: IssuerSettings) -> object:
    """The claim of that very name, else the nested one that its dots lead to."""
    if issuer.groups_claim in claims:
        return claims[issuer.groups_claim]
    found: object = claims
    for key in issuer.groups_claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def is_admin(groups: Iterable[str], issuer: IssuerSettings) -> bool:
    return not {f"{issuer.name}:{name}" for name in issuer.admin_groups}.isdisjoint(groups)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 255 and value.isprintable()
