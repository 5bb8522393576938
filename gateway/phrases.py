"""Small pieces of text that many messages are made with."""


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """`1 card`, `1,200 cards` or `0.5 days`. Give `plural` where it is not the noun with an s."""
    number = f"{count:,}".removesuffix(".0")
    return f"{number} {noun if count == 1 else plural or f'{noun}s'}"


def quotation(text: str) -> str:
    """Every line is marked, so nothing inside can pass for a label outside."""
    return "\n".join(f"> {line}" if line else ">" for line in text.splitlines())
