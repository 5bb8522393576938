"""The console, behind the sign-in."""

from adapters.console.site import console_site
from adapters.http.site import Site
from isthmus.wiring.identity import Identity
from isthmus.wiring.parts import Parts


def site(parts: Parts, identity: Identity) -> Site:
    return console_site(parts.gateway, identity.sessions)
