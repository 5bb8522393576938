"""Rewriting a SQLite database, so that nothing which has been deleted is left in its files."""

import time
from contextlib import closing
from pathlib import Path

import apsw

from isthmus.adapters.store.sqlite import PATIENCE
from isthmus.gateway.errors import Unavailable

_RETRY = 0.05


def rewrite(path: Path) -> None:
    """Other processes may have it open. Their writes wait meanwhile."""
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as connection:
            connection.set_busy_timeout(int(PATIENCE * 1000))
            # FTS5 deletes a term by writing it down once more.
            connection.execute("INSERT INTO search_index (search_index) VALUES ('rebuild')")
            connection.execute("VACUUM")
            _empty_log(connection)
    except apsw.BusyError:
        raise Unavailable(f"Another process keeps {path.name} in use, perhaps for a backup.") from None
    except apsw.Error as error:
        raise Unavailable(f"{path.name} could not be rewritten, which takes twice its size in room: {error}.") from None


def _empty_log(connection: apsw.Connection) -> None:
    """A checkpoint does not wait for another process's checkpoint, as it does for readers and writers."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY)
        else:
            return
