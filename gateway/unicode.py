"""Unicode's normal forms, in time that a caller's text cannot make quadratic."""

import unicodedata
from typing import Literal

_THIRTY_MARKS = r"[\p{M}\uff9e\uff9f]{30}"
_JOINER = "\u034f"


def normalised(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Sorting a run of combining marks is quadratic, so long runs are broken as in the Stream-Safe Text Format."""
    if text.isascii():
        return text
    import regex

    return unicodedata.normalize(form, regex.sub(_THIRTY_MARKS, rf"\g<0>{_JOINER}", text))
