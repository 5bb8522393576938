"""The limit on a process's open files, of which each connection takes one."""

import logging
import sys
from contextlib import suppress

log = logging.getLogger(__name__)

SPARE = 256
"""For the store, the logs and the pipes of child processes."""


def allow_streams(streams: int, *, warns: bool) -> None:
    """Raises the soft limit as far as is useful: a stream's task may have a connection of its own to a remote."""
    if sys.platform == "win32":
        return
    import resource

    def limit(which: int) -> int:
        value = resource.getrlimit(resource.RLIMIT_NOFILE)[which]
        return sys.maxsize if value == resource.RLIM_INFINITY else value

    # macOS has a ceiling below the hard limit that it reports.
    for wanted in (2 * streams + SPARE, streams + SPARE, 10_240):
        if limit(0) >= min(wanted, limit(1)):
            break
        with suppress(ValueError, OSError, OverflowError):
            hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, limit(1)), hard))
            break
    if warns and limit(0) < streams + SPARE:
        log.warning(
            "This process may open %d files, too few for %d streams (limits.open_streams). "
            "Raise its hard limit to %d (ulimit -Hn, or LimitNOFILE under systemd), or lower the setting.",
            *(limit(0), streams, 2 * streams + SPARE),
        )
