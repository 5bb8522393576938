"""A copy of a SQLite database as it stood at one moment, made while others go on writing to it."""

import os
from contextlib import closing
from pathlib import Path

import apsw

from isthmus.adapters.store.sqlite import PATIENCE
from isthmus.gateway.errors import Unavailable


def back_up(source: Path, target: Path) -> None:
    """Never overwrites. The copy is as private as the database, and is either whole or absent."""
    descriptor = os.open(target, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
    try:
        try:
            with closing(apsw.Connection(str(source), apsw.SQLITE_OPEN_READWRITE)) as connection:
                connection.set_busy_timeout(int(PATIENCE * 1000))
                connection.execute("VACUUM INTO ?", (str(target.absolute()),))
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except BaseException as error:
        target.unlink()
        if isinstance(error, apsw.Error):
            raise Unavailable(f"No backup was made: {error}.") from error
        raise
