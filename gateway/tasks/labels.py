"""Saying who wrote each part, to an agent that has only the text to go by.

The tags that models are given will not do: a remote that quotes them, or is itself a gateway, would trip a guard.
"""

from msgspec.structs import replace

from isthmus.gateway.phrases import quotation
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text

_NOT_CARDS = {GATEWAY: "the gateway", "caller": "the caller", None: "the caller"}


def labelled(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """Every line of a text is quoted under its label, so that no line of it can pass for one.

    Where some parts name a sender, the rest are the caller's.
    """
    if not any(part.sender for part in parts):
        return parts
    shown: list[Part] = []
    for part in parts:
        sender = _NOT_CARDS.get(part.sender, f'"{part.sender}"')
        if isinstance(part, Text):
            shown.append(replace(part, text=f"From {sender}:\n{quotation(part.text)}\n"))
        else:
            shown += [Text(f"The next part is from {sender}.\n"), part]
    return tuple(shown)
