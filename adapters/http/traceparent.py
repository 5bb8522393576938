"""The W3C `traceparent` that a request may come with."""

import re

_VALID = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def first_traceparent(*candidates: object) -> str | None:
    """Only a valid one is kept, since it is stored and sent on to remotes."""
    return next((each for each in candidates if isinstance(each, str) and _VALID.fullmatch(each)), None)
