"""Fetching a file that a caller pointed to."""

from msgspec.structs import replace

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Stopped
from isthmus.gateway.tasks.parts import File

SECONDS = 60


async def download(outbound: Outbound, file: File, max_bytes: int) -> File:
    assert file.url is not None
    try:
        async with outbound.request(
            "GET", file.url, guarded=True, max_bytes=max_bytes, limit_name="limits.body_bytes", total_seconds=SECONDS
        ) as response:
            if response.status != 200:
                why = ", and redirects are not followed" if 300 <= response.status < 400 else ""
                raise HttpError(f"The server answered {response.status}{why}.")
            return replace(
                file, content=await response.read(), media_type=file.media_type or response.media_type or None
            )
    except HttpError as error:
        raise Stopped("error", f"The file {file.name or 'at that URL'} could not be fetched. {error}") from error
