"""What an outside issuer's claims must say, and the caller that they stand for."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypeGuard

from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.callers import Caller

Claims = Mapping[str, Any]

CLOCK_SKEW = 30
"""Seconds by which an issuer's clock may run ahead of ours. Expiry gets no such allowance."""
_LONGEST_SHOWN = 80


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


def subject_of(claims: Claims, issuer: IssuerSettings, *more: Claims) -> Caller:
    """`more` is what else the issuer has said of the same person. The groups of all count."""
    sources = (claims, *more)
    groups = tuple(f"{issuer.name}:{name}" for name in _groups(sources, issuer))
    names = (claim(source, issuer.name_claim) for source in sources)
    shown = next((shown_name(name) for name in names if isinstance(name, str)), "")
    subject = _subject(sources, issuer)
    return Caller(f"{issuer.name}:{subject}", groups, is_admin(groups, issuer), display_name=shown or None)


def claim(claims: object, name: str) -> object:
    """The claim of that very name, else the nested one that its dots lead to. A key on the way may have dots too."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    nested = (claim(claims.get(name[:at]), name[at + 1 :]) for at, letter in enumerate(name) if letter == ".")
    return next((found for found in nested if found is not None), None)


def lists_groups(claims: Claims, issuer: IssuerSettings) -> bool:
    return claim(claims, issuer.groups_claim) is not None and not _leaves_out_groups(claims, issuer)


def _leaves_out_groups(claims: Claims, issuer: IssuerSettings) -> bool:
    """Past some number of groups, Entra sends only where they could be fetched, or only that there are some."""
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, Mapping) and issuer.groups_claim in elsewhere:
        return True
    return issuer.groups_claim == "groups" and claims.get("hasgroups") in (True, "true") and not claims.get("groups")


def _groups(sources: Sequence[Claims], issuer: IssuerSettings) -> list[str]:
    listed = [claim(source, issuer.groups_claim) for source in sources if lists_groups(source, issuer)]
    if not any(listed) and any(_leaves_out_groups(source, issuer) for source in sources):
        raise Unauthenticated(
            f'{issuer.name} left "{issuer.groups_claim}" out of the token, as it does for a person in too many groups '
            "(an overage), so policies cannot be applied. Have it send only the groups that are assigned to this "
            "application, or use application roles with `groups_claim: roles`."
        )
    # Zitadel's roles are the keys of an object.
    names = [name for each in listed for name in (each if isinstance(each, list | dict) else [each])]
    return list(dict.fromkeys(name for name in names if _is_name(name)))


def _subject(sources: Sequence[Claims], issuer: IssuerSettings) -> str:
    for name, source in product(issuer.subject_claim, sources):
        found = claim(source, name)
        if found is None:
            continue
        if name == "email" and any(each.get("email_verified") in (False, "false") for each in sources):
            raise Unauthenticated(f"The token's email address is not verified with {issuer.name}.")
        subject = str(found) if type(found) is int else found
        if _is_name(subject):
            return subject
        break
    wanted = '" or "'.join(issuer.subject_claim)
    raise Unauthenticated(f'The token names no subject in "{wanted}".')


def shown_name(name: str) -> str:
    """What cannot be printed could reorder or hide the words round it, on a page or at a terminal."""
    printable = "".join(each for each in name if each.isprintable() or each.isspace())
    return " ".join(printable.split())[:_LONGEST_SHOWN]


def is_admin(groups: Iterable[str], issuer: IssuerSettings) -> bool:
    return not {f"{issuer.name}:{name}" for name in issuer.admin_groups}.isdisjoint(groups)


def _is_name(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) <= 255 and value.isprintable()
