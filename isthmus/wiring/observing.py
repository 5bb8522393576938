from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from gateway.audit.observer import Observer
from gateway.home.live import Home
from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from adapters.http.site import Site


def site(parts: Parts) -> "Site":
    from adapters.http.site import Site

    return Site([])


def sealing(parts: Parts) -> AbstractAsyncContextManager[object]:
    return nullcontext()


def observer(home: Home) -> AbstractContextManager[Observer]:
    return nullcontext(Observer())
