"""Counts the tokens of a text, and of a prompt in the shape of the Messages API."""

import hashlib
import json
import re
from dataclasses import dataclass

TOOL_PREAMBLE, FORMAT_PREAMBLE, TURN, IMAGE, PDF_PAGE = 350, 150, 4, 1500, 2500

_PIECE = re.compile(r" ?[A-Za-z]{1,5}|[0-9]{1,3}|[ \t\n]{1,8}|.", re.DOTALL)


def pieces(text):
    return _PIECE.findall(text)


def weight(piece):
    """A Chinese character is two tokens and an emoji three."""
    return 1 if piece[0] < "\u0800" else 2 if piece[0] <= "\uffff" else 3


def tokens(text):
    return len(pieces(text)) if text.isascii() else sum(map(weight, pieces(text)))


def words(count, word="word"):
    """Text of exactly `count` tokens, given a word of up to five letters."""
    return " ".join([word] * count)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(content):
    return "\n".join(block["text"] for block in blocks_of(content or []) if block["type"] == "text")


def canonical(block):
    return json.dumps({key: value for key, value in block.items() if key != "cache_control"}, ensure_ascii=False)


def _block_tokens(block):
    match block.get("type"):
        case "text":
            return tokens(block["text"])
        case "thinking":
            return tokens(block["thinking"])
        case "tool_use":
            return 10 + tokens(block["name"] + json.dumps(block["input"], ensure_ascii=False))
        case "tool_result":
            return 10 + sum(map(_block_tokens, blocks_of(block.get("content", []))))
        case "image":
            return IMAGE
        case "document" if block["source"]["type"] == "text":
            return tokens(block["source"]["data"])
        case "document":
            return PDF_PAGE * (1 + len(block["source"].get("data", "")) // 50_000)
    return tokens(canonical(block))


@dataclass(frozen=True)
class Prefix:
    """The prompt up to and including one block."""

    digest: str
    tokens: int
    block: dict
    message: int | None = None


def prefixes(body, tool_preamble=TOOL_PREAMBLE):
    """Every prefix in the API's order (tools, system, messages), after the empty one.

    A deferred tool joins the prompt where a message first refers to it, so adding one changes no earlier prefix.
    """
    hidden = tool_preamble * bool(body.get("tools"))
    if form := body.get("output_config", {}).get("format"):
        hidden += FORMAT_PREAMBLE + tokens(canonical(form))
    found = [Prefix("", hidden, {})]

    def add(role, block, extra=0, message=None):
        digest = hashlib.sha256(f"{found[-1].digest}{role}{canonical(block)}".encode()).hexdigest()
        found.append(Prefix(digest, found[-1].tokens + extra + _block_tokens(block), block, message))

    deferred = {}
    for tool in body.get("tools", []):
        if tool.get("defer_loading") and "input_schema" in tool:
            deferred[tool["name"]] = tool
        else:
            add("tool", tool)
    for block in blocks_of(body.get("system") or []):
        # Claude Code's attribution line changes between calls, and is not part of the prompt.
        if not block["text"].startswith("x-anthropic-billing-header:"):
            add("system", block)
    for number, message in enumerate(body["messages"]):
        for index, block in enumerate(blocks_of(message["content"])):
            loaded = sum(_block_tokens(deferred.pop(name)) for name in _references(block) if name in deferred)
            add(message["role"], block, TURN * (index == 0) + loaded, number)
    return found


def _references(block):
    if block.get("type") == "tool_addition":
        return [block["tool"].get("name")]
    inner = blocks_of(block.get("content") or []) if block.get("type") == "tool_result" else []
    return [each["tool_name"] for each in inner if each["type"] == "tool_reference"]
