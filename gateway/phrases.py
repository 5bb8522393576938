"""Small pieces of text that many messages are made with."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quotation(text: str) -> str:
    """Every line is marked, so nothing inside can pass for a label outside."""
    return "\n".join(f"> {line}" if line else ">" for line in text.splitlines())
