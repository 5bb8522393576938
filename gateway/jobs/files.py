"""Files that a caller points to rather than sends."""

from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.tasks.parts import File


async def fetched(job: Job, file: File) -> File:
    """The file with its content. A download is made once, is screened, and counts as outside content."""
    if file.content is not None or file.url is None:
        return file
    key = f"file:{short_hash(file.url)}"
    whole: File = await job.step(key, File, lambda: job.services.download(file))
    job.taint()
    await job.out.checkpoint.incoming(key, [whole], "A downloaded file")
    return whole
