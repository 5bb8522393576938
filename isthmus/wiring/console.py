from typing import TYPE_CHECKING

from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from adapters.http.site import Site


def site(parts: Parts, identity: object) -> "Site":
    from adapters.console.assets import asset_routes
    from adapters.http.site import Site

    return Site([*asset_routes()])
