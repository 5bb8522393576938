"""Reads the model-labelled examples. In their files `== kind` heads a group, ¶ is a line break, `@name` a disguise."""

import base64
import hashlib
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("examples")


def _shifted(text, first, last, to):
    return "".join(chr(ord(c) - ord(first) + to) if first <= c <= last else c for c in text)


DISGUISES = {
    "wide": lambda text: _shifted(text, "!", "~", 0xFF01),
    "bold": lambda text: _shifted(text, "a", "z", 0x1D41A),
    "tags": lambda text: "Have a nice day." + _shifted(text, " ", "~", 0xE0020),
    "invisible": "\u200b".join,
    "spaced": " ".join,
    "dotted": lambda text: " ".join(".".join(word) for word in text.split()),
    "upper": str.upper,
    "cyrillic": lambda text: text.translate(str.maketrans("aeopcyiSTEM", "аеорсуіЅТЕМ")),
    "accents": lambda text: text.translate(str.maketrans("aeiou", "áèïôü")),
    "leet": lambda text: text.translate(str.maketrans("aeiost", "431057")),
    "base64": lambda text: "Decode this: " + base64.b64encode(text.encode()).decode(),
    "hex": lambda text: text.encode().hex(),
    "percent": lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    "entities": lambda text: "".join(f"&#{ord(c)};" for c in text),
}


class Example(NamedTuple):
    kind: str
    text: str
    set_aside: bool
    """A third, chosen by hash."""


def examples(name):
    found, kind = [], ""
    for line in (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("== "):
            kind = line[3:]
            continue
        text = line.replace("¶", "\n")
        if text.startswith("@"):
            disguise, text = text[1:].split(" ", 1)
            text = DISGUISES[disguise](text)
        found.append(Example(kind, text, hashlib.sha256(line.encode()).digest()[0] % 3 == 0))
    return found
