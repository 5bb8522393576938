"""The model server's tokenizer, prompt cache and prices. It shares no code with the product, so it can check it."""

import hashlib
import json
import re
import time
from dataclasses import dataclass
from itertools import pairwise

# Nano-dollars for a token of input, output, cache read, 5-minute write and 1-hour write; the shortest cached prefix.
MODELS = {
    "claude-fable-5-2": ((8000, 40000, 200, 10000, 16000), 512),
    "claude-opus-5-6": ((4000, 20000, 200, 5000, 8000), 512),
    "claude-opus-5-5": ((4000, 20000, 200, 5000, 8000), 512),
    "claude-opus-4-7": ((5000, 25000, 500, 6250, 10000), 2048),
    "claude-sonnet-5-6": ((2000, 10000, 100, 2500, 4000), 512),
    "claude-sonnet-5-5": ((2000, 10000, 100, 2500, 4000), 512),
    "claude-sonnet-4-6": ((3000, 15000, 300, 3750, 6000), 1024),
    "claude-haiku-5-5": ((100, 500, 10, 125, 200), 512),
    "claude-haiku-4-5": ((1000, 5000, 100, 1250, 2000), 4096),
}
LOOK_BACK = 20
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


def prefixes(body):
    """Every prefix in the API's order (tools, system, messages), after the empty one."""
    hidden = TOOL_PREAMBLE * bool(body.get("tools"))
    if form := body.get("output_config", {}).get("format"):
        hidden += FORMAT_PREAMBLE + tokens(canonical(form))
    found = [Prefix("", hidden, {})]

    def add(role, block, extra=0, message=None):
        digest = hashlib.sha256(f"{found[-1].digest}{role}{canonical(block)}".encode()).hexdigest()
        found.append(Prefix(digest, found[-1].tokens + extra + _block_tokens(block), block, message))

    for tool in body.get("tools", []):
        add("tool", tool)
    for block in blocks_of(body.get("system") or []):
        add("system", block)
    for number, message in enumerate(body["messages"]):
        for index, block in enumerate(blocks_of(message["content"])):
            add(message["role"], block, TURN * (index == 0), number)
    return found


@dataclass
class Usage:
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    us_only: bool = False

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    def cost(self, model):
        counts = (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)
        total = sum(count * rate for count, rate in zip(counts, MODELS[model][0], strict=True))
        if model == "claude-haiku-5-5" and self.prompt > 100_000:
            total *= 5
        return -(-total * 11 // 10) if self.us_only else total

    def wire(self):
        return {
            "input_tokens": self.input,
            "output_tokens": 1,
            "cache_read_input_tokens": self.cache_read,
            "cache_creation_input_tokens": self.cache_write + self.cache_write_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write,
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
            "inference_geo": "us" if self.us_only else "global",
        }


class Cache:
    """Entries are written only at breakpoints, and looked for at each breakpoint and the blocks just before it."""

    def __init__(self):
        self._entries = {}

    def use(self, body, chain):
        marks = {index: prefix.block["cache_control"] for index, prefix in enumerate(chain) if _marked(prefix)}
        if body.get("cache_control"):
            marks[len(chain) - 1] = body["cache_control"]
        marks = {index: mark for index, mark in marks.items() if chain[index].tokens >= MODELS[body["model"]][1]}
        config, now = body.get("output_config", {}), time.monotonic()

        def key(index):
            effort = config.get("effort") if chain[index].message is not None else None
            return body["model"], json.dumps(config.get("format")), effort, chain[index].digest

        seen = (index for mark in marks for index in range(max(1, mark - LOOK_BACK + 1), mark + 1))
        hit = max((index for index in seen if self._entries.get(key(index), 0) > now), default=0)
        usage = Usage(cache_read=chain[hit].tokens if hit else 0)
        if hit:
            self._entries[key(hit)] = max(self._entries[key(hit)], now + 300)
        for start, end in pairwise([hit, *(index for index in marks if index > hit)]):
            written = chain[end].tokens - (chain[start].tokens if start else 0)
            if marks[end].get("ttl") == "1h":
                usage.cache_write_1h += written
            else:
                usage.cache_write += written
            self._entries[key(end)] = now + (3600 if marks[end].get("ttl") == "1h" else 300)
        usage.input = chain[-1].tokens - usage.prompt
        return usage


def _marked(prefix):
    return bool(prefix.block.get("cache_control"))
