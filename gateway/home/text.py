"""A file's bytes as text, however an editor saved them, and the slips that editors and keyboards leave in it."""

import codecs
import re

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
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
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None) or _unmarked(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Unreadable(line, f"this is not valid {encoding.upper()} text. Save the file as UTF-8.") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _unmarked(content: bytes) -> str:
    """A file starts with an ASCII character, so a zero beside it shows UTF-16."""
    match tuple(map(bool, content[:2])):
        case (True, False):
            return "utf-16-le"
        case (False, True):
            return "utf-16-be"
    return "utf-8"


def slip(line: str) -> str | None:
    """A likely reason why a line that was refused looks right to its writer."""
    return next((advice for pattern, advice in _SLIPS if re.search(pattern, line[:500])), None)
