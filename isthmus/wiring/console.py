"""What the console is given besides the gateway."""

from isthmus.adapters.console.drafts import Draft, Drafts
from isthmus.adapters.console.page_request import Resources
from isthmus.adapters.http.sessions import Sessions
from isthmus.adapters.store.review import ReviewRows
from isthmus.adapters.store.sealed import SealedRows
from isthmus.gateway.identity.grants import Grants
from isthmus.gateway.identity.sealed import SealedValues
from isthmus.gateway.service.people import People
from isthmus.gateway.service.review import Review
from isthmus.wiring.parts import Parts


def resources(parts: Parts, sessions: Sessions, grants: Grants) -> Resources:
    services, sealed, vault = parts.gateway.services, SealedRows(parts.database), parts.vault
    people = People(SealedValues(sealed, vault, "name", str), services.store)
    grants.opened.add(lambda grant: services.in_background(people.note(grant.caller)))
    drafts = Drafts(SealedValues(sealed, vault, "draft", Draft), vault)
    return Resources(sessions, drafts, people, Review(ReviewRows(parts.database), services.store, services.home))
