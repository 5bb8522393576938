"""Pictures as the model APIs take them: whole, and within their limits on pixels and bytes."""

from __future__ import annotations

import io

LONGEST_SIDE = 2000
"""Pixels. The Messages API takes 8,000, but only this many once a request has more than 20 pictures."""
MOST_BYTES = 3_750_000
"""The API's 5 MB, which it counts in base64."""
MOST_PIXELS = 80_000_000
"""Decoding takes up to four bytes of memory for each."""


class UnfitPicture(Exception):
    """No copy can be made that a model could be shown. The message says why."""


def fitted(content: bytes) -> bytes:
    """The picture itself, or a smaller copy. It takes a while, so call it in a thread."""
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP")) as picture:
            small = max(picture.size) <= LONGEST_SIDE and len(content) <= MOST_BYTES
            picture.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            picture.load()
            if small:
                return content
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            upright = ImageOps.exif_transpose(picture).convert("RGBA")
    except Image.DecompressionBombError:
        raise UnfitPicture(f"it has more than {MOST_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise UnfitPicture("the picture is damaged") from None
    copy = io.BytesIO()
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    on_white.convert("RGB").save(copy, "JPEG", quality=85)
    return copy.getvalue()
