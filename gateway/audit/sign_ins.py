"""The audit records of sign-ins, of consents to clients, and of their ends."""

from collections.abc import Callable

from isthmus.gateway.audit.records import Record
from isthmus.gateway.identity.grants import Ending, Grant, Grants
from isthmus.gateway.json import Json


def audit_grants(grants: Grants, audit: Callable[[Record], None]) -> None:
    def opened(grant: Grant) -> None:
        basis = grant.basis.token_id or grant.basis.issuer
        audit(Record("signed_in", grant.caller.name, detail={**_detail(grant), "with": basis}))

    def ended(grant: Grant, why: Ending) -> None:
        audit(Record("revoked", grant.caller.name, detail={**_detail(grant), "why": why}))

    grants.opened.add(opened)
    grants.ended.add(ended)


def _detail(grant: Grant) -> dict[str, Json]:
    if grant.consent is None:
        return {"grant": grant.id, "via": "console"}
    return {"grant": grant.id, "via": "oauth", "client": grant.consent.client_id}
