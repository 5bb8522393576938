"""The check to make before importing a module of this package that uses the extra's libraries."""

from importlib.util import find_spec

from isthmus.gateway.errors import Invalid

_PACKAGES = ("x402", "web3")


def require(what: str) -> None:
    """Raises `Invalid` if the extra is not installed. `what` is the key or command that needs it."""
    if not all(map(find_spec, _PACKAGES)):
        raise Invalid(f'{what} needs the extra "chain". Install Isthmus again with [chain] after its path.')
