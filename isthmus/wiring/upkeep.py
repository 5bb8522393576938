from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING

from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from adapters.http.site import Site


def site(parts: Parts) -> "Site":
    from adapters.http.site import Site

    return Site([])


def pruning(parts: Parts) -> AbstractAsyncContextManager[object]:
    return nullcontext()
