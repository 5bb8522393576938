"""The process's own log, on stderr."""

import logging

from isthmus.adapters.telemetry.logs import Formatter
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.home.live import Home


def start_logging(home: Home, *, quiet: bool = False) -> None:
    """A `quiet` process, one whose stderr is somebody's terminal, logs only what went wrong."""

    def set_level(catalog: Catalog) -> None:
        logging.getLogger("isthmus").setLevel("WARNING" if quiet else catalog.settings.log.level.upper())

    # No line shows where or in which thread it was logged, and finding that out is much of a line's cost.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(home))
    # Libraries stay at WARNING whatever the setting, since their debug lines quote requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    set_level(home.catalog)
    home.on_reload(set_level)
