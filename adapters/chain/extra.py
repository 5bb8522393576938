"""The check to make before importing a module of this package that uses the extra's libraries."""

import sys
from importlib import import_module
from importlib.util import find_spec

from isthmus.gateway.errors import Invalid

_PACKAGES = ("x402", "web3")


def require(what: str) -> None:
    """Raises `Invalid` if the extra is not installed. `what` is the key or command that needs it."""
    if not all(map(find_spec, _PACKAGES)):
        raise Invalid(f'{what} needs the extra "chain". Install Isthmus again with [chain] after its path.')
    keep_recursion_limit()


def keep_recursion_limit() -> None:
    """Imports `py_ecc` before `eth_account` does, and undoes its raising of Python's recursion limit to 100,000.

    Under that limit, deep JSON or a schema that refers to itself overflows the C stack and kills the process.
    """
    if "py_ecc" not in sys.modules and find_spec("py_ecc"):
        limit = sys.getrecursionlimit()
        import_module("py_ecc")
        sys.setrecursionlimit(limit)
