"""The process's own log, on stderr."""

import logging

from gateway.home.live import Home


def start_logging(home: Home) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for package in ("isthmus", "adapters", "gateway"):
        logging.getLogger(package).setLevel(home.catalog.settings.log.level.upper())
