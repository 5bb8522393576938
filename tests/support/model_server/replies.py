"""What the model server can be told to do with a request."""

import json
import threading
from dataclasses import KW_ONLY, dataclass
from itertools import accumulate

from tests.support.model_server.tokenizer import pieces, tokens, weight

SPEND_LIMIT = "enforced_spend_limit_reached"


@dataclass
class Say:
    """An answer. Anything but a string is sent as JSON."""

    text: object = "OK"
    _: KW_ONLY
    thinking: str | None = None
    calls: tuple = ()
    chunks: int | list[str] = 3
    """How many deltas each block comes in, or the exact deltas of the text (which then replace `text`)."""
    stop_reason: str | None = None
    category: str | None = None
    hold: threading.Event | None = None
    """The stream stops after `hold_after` deltas until this is set."""
    hold_after: int = 1
    delay: float = 0
    """Seconds before each delta."""
    ending: str = "whole"


def Use(*calls, text="", **options):
    """Tool calls, each `(name, input)`."""
    return Say(text, calls=calls, **options)


def Refuse(category="general_harms", text="", **options):
    """On OpenAI's APIs the text comes as a `refusal`; with no text, the content filter stops the reply."""
    return Say(text, stop_reason="refusal", category=category, **options)


def Pause(text="Still working.", **options):
    return Say(text, stop_reason="pause_turn", **options)


def Cut(text="This answer stops in the", *, abruptly=False, **options):
    """The stream ends after this text with no stop reason: cleanly, or by dropping the connection.

    Without a stream, half of the body is sent.
    """
    return Say(text, ending="drop" if abruptly else "cut", **options)


def Overload(text="This answer stops in the", **options):
    """An error event follows this text. Without a stream it is an HTTP error, and is not billed."""
    return Say(text, ending="overload", **options)


def Hang(text="", **options):
    """The stream falls silent after this text, until the client leaves."""
    return Say(text, ending="hang", **options)


@dataclass
class Fail:
    """An HTTP error instead of an answer. It is not billed. 529 is 503 where the API has no such status."""

    status: int = 529
    message: str = "The request failed."
    _: KW_ONLY
    retry_after: float | str | None = None
    code: str | None = None


def SpendLimit():
    """OpenAI's code for it is `insufficient_quota`."""
    return Fail(429, "The monthly limit is used up.", code=SPEND_LIMIT)


@dataclass
class Raw:
    """These exact bytes with status 200, as from a server that is not the API. It is not billed."""

    body: bytes
    content_type: str = "text/event-stream"


@dataclass
class BadGateway:
    """The reply is produced and billed in full, and the client gets a proxy's page of HTML, with no request id."""

    reply: Say | str = "OK"
    status: int = 502


@dataclass
class Block:
    kind: str
    """`thinking`, `text` or `call`."""
    deltas: list
    """Each a text and its tokens."""
    name: str = ""
    cut: bool = False

    @property
    def text(self):
        return "".join(text for text, _ in self.deltas)


def play(reply, left):
    """The blocks of a reply that fit in `left` tokens, and the stop reason in the words of the Messages API."""
    blocks = []
    for kind, name, deltas in _blocks(reply):
        blocks.append(block := Block(kind, [], name))
        for delta in deltas:
            spent = tokens(delta)
            if spent > left:
                block.deltas.append((_beginning(delta, left), left))
                block.cut = True
                return blocks, "max_tokens"
            block.deltas.append((delta, spent))
            left -= spent
    return blocks, reply.stop_reason or ("tool_use" if reply.calls else "end_turn")


def _beginning(text, count):
    parts = pieces(text)
    return "".join(part for part, total in zip(parts, accumulate(map(weight, parts)), strict=True) if total <= count)


def _blocks(reply):
    exact = not isinstance(reply.chunks, int)

    def split(text):
        parts = pieces(text)
        count = min(3 if exact else reply.chunks, len(parts))
        return ["".join(parts[len(parts) * n // count : len(parts) * (n + 1) // count]) for n in range(count)]

    if reply.thinking is not None:
        yield "thinking", "", split(reply.thinking)
    text = reply.text if isinstance(reply.text, str) else json.dumps(reply.text, ensure_ascii=False)
    if deltas := reply.chunks if exact else split(text):
        yield "text", "", deltas
    for name, arguments in reply.calls:
        yield "call", name, split(json.dumps(arguments, ensure_ascii=False))
