"""Saying who wrote each part, to an agent that has only the text to go by.

The tags that models are given will not do: a remote that quotes them, or is itself a gateway, would trip a guard.
"""

from msgspec.structs import replace

from gateway.tasks.parts import GATEWAY, Part, Text


def labelled(parts: tuple[Part, ...], *, always: bool) -> tuple[Part, ...]:
    """Every line of a text is quoted under its label, so that no line of it can pass for one.

    Where some parts name a sender, the rest are the caller's.
    """
    if not always and not any(part.sender for part in parts):
        return parts
    shown: list[Part] = []
    for part in parts:
        sender = "the gateway" if part.sender == GATEWAY else f'"{part.sender}"' if part.sender else "the caller"
        if isinstance(part, Text):
            quoted = "".join(f"> {line}\n" for line in part.text.splitlines())
            shown.append(replace(part, text=f"From {sender}:\n{quoted}"))
        else:
            shown += [Text(f"The next part is from {sender}.\n"), part]
    return tuple(shown)
