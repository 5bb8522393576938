"""Where an agent is, from its id in a registry."""

from urllib.parse import urljoin, urlsplit

from isthmus.gateway.home.live import Home
from isthmus.terminal import say
from isthmus.wiring.chain import chain_of


async def addresses_of(home: Home, agent_id: str) -> tuple[str, str | None]:
    """A URL for it, and that of its Agent Card if it has no well-known name. Nothing else is taken from the entry."""
    async with chain_of(home, "--registry") as chain:
        from isthmus.adapters.chain.finding import Finder

        found = await Finder(chain, home.catalog.settings.webhooks.allow_private).find(agent_id)
    url = urlsplit(found.endpoint)
    say(f"{found.name} belongs to {found.owner}, and {url.netloc} vouches for it.", err=True)
    if found.sells:
        say('It asks to be paid. Nothing is paid until its card has "pay".', err=True)
    if url.path.endswith(".json") and "/.well-known/" not in url.path:
        return urljoin(found.endpoint, "/"), found.endpoint
    return found.endpoint, None
