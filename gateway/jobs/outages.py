"""Recording that a remote is down, for those whom `notify` tells."""

from collections.abc import Iterator
from contextlib import contextmanager

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.errors import Unreachable
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.jobs.job import Job

LONGEST_CAUSE = 500


def cause_of(outage: Unreachable, catalog: Catalog) -> str:
    """Fit for the audit trail, which is kept long and read by others."""
    cause = Redactor(held_secrets(catalog)).text(outage.cause)[0][:LONGEST_CAUSE]
    return cause.encode(errors="backslashreplace").decode()


@contextmanager
def recording_outages(job: Job) -> Iterator[None]:
    """The record is stored with the task's failure."""
    try:
        yield
    except Unreachable as outage:
        if job.info.catalog.settings.notify:
            job.info.audit("remote_down", cause=cause_of(outage, job.info.catalog))
        raise
