"""A file's bytes as text, however an editor saved them, and the slips that editors and keyboards leave in it."""

import json
import re

_SLIPS = (
    (r"^ *\t", "This line is indented with a tab. YAML needs spaces."),
    (r"^(<{7}|={7}|>{7})", "This line is a merge conflict marker."),
    (r"^\s*```", "This line is a Markdown fence. Remove it."),
    (
        r"(^|[:-]) *[\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]",
        "This line has a no-break or invisible space. Type an ordinary one.",
    ),
    (r"^[ -]*\w+ ?：", 'This line has a full-width colon. Type ": ".'),
    (r"(^|[:\[{,-]) *[“‘„«]", 'This line has curly quotes, which YAML does not read as quotes. Use straight ones: ".'),
    (r"^ *[–—•] ", 'A list entry starts with a plain "-".'),
    (r"^ *\w+ *=", 'Write "key: value", not "key = value".'),
    (r"(^[ -]*|[{,] *)[a-z_]+:[^\s/]", "Put a space after the colon."),
    (r"^ *-[^\s-]", 'Put a space after the "-".'),
)


class Unreadable(Exception):
    """A fault that stops the rest of a file from being read."""

    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


def decode(content: bytes) -> str:
    """The text, with no byte order mark and with every line ended by a line feed."""
    try:
        # YAML tells its encodings apart just as JSON does.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise Unreadable(line, f"this is not valid {error.encoding.upper()} text. Save the file as UTF-8.") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def slip(line: str) -> str | None:
    """A likely reason why a line that was refused looks right to its writer."""
    return next((advice for pattern, advice in _SLIPS if re.search(pattern, line[:500])), None)
