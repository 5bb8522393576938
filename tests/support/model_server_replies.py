"""What the model server can be told to do with a request."""

import json
import threading
import uuid
from dataclasses import KW_ONLY, dataclass

from tests.support.model_server_billing import pieces, weight
from tests.support.model_server_rules import AFTER_THINKING, sign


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
    return Say(text, stop_reason="refusal", category=category, **options)


def Pause(text="Still working.", **options):
    return Say(text, stop_reason="pause_turn", **options)


def Cut(text="This answer stops in the", *, abruptly=False, **options):
    """The stream ends after this text with no stop reason: cleanly, or by dropping the connection."""
    return Say(text, ending="drop" if abruptly else "cut", **options)


def Overload(text="This answer stops in the", **options):
    """An `overloaded_error` event follows this text."""
    return Say(text, ending="overload", **options)


def Hang(text="", **options):
    """The stream falls silent after this text, until the client leaves."""
    return Say(text, ending="hang", **options)


@dataclass
class Fail:
    """An HTTP error instead of a stream. It is not billed."""

    status: int = 529
    message: str = "The request failed."
    _: KW_ONLY
    retry_after: float | str | None = None
    code: str | None = None


def SpendLimit():
    return Fail(429, "The monthly limit is used up.", code="enforced_spend_limit_reached")


@dataclass
class Raw:
    """These exact bytes with status 200, as from a server that is not the API. It is not billed."""

    body: bytes
    content_type: str = "text/event-stream"


def play(reply, max_tokens, prefix):
    """The content events of a reply, each with the output tokens that it adds, and the stop reason."""
    events, left = [], max_tokens
    for index, (start, kind, field, deltas) in enumerate(_blocks(reply)):
        events.append(({"type": "content_block_start", "index": index, "content_block": start}, 0))
        cut = False
        for delta in deltas:
            kept, spent = [], 0
            for piece in pieces(delta):
                if cut := spent + weight(piece) > left:
                    break
                kept.append(piece)
                spent += weight(piece)
            spent = left if cut else spent
            left -= spent
            events.append((_delta(index, kind, field, "".join(kept)), spent))
            if cut:
                break
        if field == "thinking" and not cut:
            events.append((_delta(index, "signature_delta", "signature", sign(reply.thinking, prefix)), 0))
        events.append(({"type": "content_block_stop", "index": index}, 0))
        if cut:
            return events, "max_tokens"
    return events, reply.stop_reason or ("tool_use" if reply.calls else "end_turn")


def _delta(index, kind, field, value):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: value}}


def _blocks(reply):
    exact = not isinstance(reply.chunks, int)

    def split(text):
        parts = pieces(text)
        count = min(3 if exact else reply.chunks, len(parts))
        return ["".join(parts[len(parts) * n // count : len(parts) * (n + 1) // count]) for n in range(count)]

    if reply.thinking is not None:
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", split(reply.thinking)
    text = reply.text if isinstance(reply.text, str) else json.dumps(reply.text, ensure_ascii=False)
    if deltas := reply.chunks if exact else split(text):
        yield {"type": "text", "text": "", "citations": None}, "text_delta", "text", deltas
    for name, arguments in reply.calls:
        call = f"{'toolu' if reply.thinking is None else AFTER_THINKING}_{uuid.uuid4().hex[:20]}"
        start = {"type": "tool_use", "id": call, "name": name, "input": {}}
        yield start, "input_json_delta", "partial_json", split(json.dumps(arguments, ensure_ascii=False))
