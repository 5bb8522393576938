"""The model server's prices and prompt caches. It shares no code with the product, so it can check it."""

import json
import time
from dataclasses import dataclass
from itertools import pairwise

# Nano-dollars for a token of input, output, cache read, 5-minute write and 1-hour write; the shortest cached prefix.
MODELS = {
    "claude-fable-5-2": ((8000, 40000, 200, 10000, 16000), 512),
    "claude-opus-5-6": ((4000, 20000, 200, 5000, 8000), 512),
    "claude-opus-5-5": ((4000, 20000, 200, 5000, 8000), 512),
    "claude-opus-5": ((5000, 25000, 500, 6250, 10000), 512),
    "claude-opus-4-7": ((5000, 25000, 500, 6250, 10000), 2048),
    "claude-sonnet-5-6": ((2000, 10000, 100, 2500, 4000), 512),
    "claude-sonnet-5-5": ((2000, 10000, 100, 2500, 4000), 512),
    "claude-sonnet-4-6": ((3000, 15000, 300, 3750, 6000), 1024),
    "claude-haiku-5-5": ((100, 500, 10, 125, 200), 512),
    "claude-haiku-4-5": ((1000, 5000, 100, 1250, 2000), 4096),
}
LOOK_BACK = 20
DATED = {"claude-haiku-4-5-20251001": "claude-haiku-4-5"}


@dataclass(frozen=True)
class OpenAIModel:
    rates: tuple
    """Nano-dollars for a token of input, output, cache read and cache write (0 if writing is not billed apart)."""
    window: int
    max_output: int
    reasons: bool = False
    takes_n: bool = True
    compatible: bool = False
    """Served by another maker's server, which has no cache or tiers and ignores the fields that it does not know."""


OPENAI_MODELS = {
    "gpt-4.1": OpenAIModel((2000, 8000, 500, 0), 1_000_000, 32_768),
    "gpt-4o-mini": OpenAIModel((150, 600, 75, 0), 128_000, 16_384),
    "gpt-5-mini": OpenAIModel((250, 2000, 25, 0), 400_000, 128_000, reasons=True),
    "gpt-6.2-sol": OpenAIModel((2000, 10000, 100, 2500), 1_050_000, 128_000, reasons=True, takes_n=False),
    "qwen-test": OpenAIModel((1000, 2000, 0, 0), 131_072, 32_768, compatible=True),
}
# The percentage of the list price. OpenAI's varies with the model; here it is the same for all.
TIERS = {"default": 100, "scale": 100, "flex": 50, "priority": 200, "fast": 200, "ultrafast": 600}


@dataclass
class Usage:
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    us_only: bool = False
    reasoning: int = 0
    """The part of `output` that was thinking."""
    percent: int = 100
    """Of the list price: a service tier, fast mode or a cloud's regional rate."""

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    def cost(self, model):
        counts = (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)
        rates = MODELS[model][0] if model in MODELS else (*OPENAI_MODELS[model].rates, 0)
        if model == "claude-haiku-5-5" and self.prompt > 100_000:
            rates = [rate * 5 for rate in rates]
        if model == "gpt-6.2-sol" and self.prompt > 272_000:
            rates = (4000, 15000, 200, 5000, 0)
        total = sum(count * rate for count, rate in zip(counts, rates, strict=True))
        return -(-total * self.percent * (11 if self.us_only else 10) // 1000)


class Cache:
    """Entries are written only at breakpoints, and looked for at each breakpoint and the blocks just before it."""

    def __init__(self):
        self._entries = {}

    def use(self, model, body, chain):
        marks = {index: prefix.block["cache_control"] for index, prefix in enumerate(chain) if _marked(prefix)}
        if body.get("cache_control"):
            marks[len(chain) - 1] = body["cache_control"]
        marks = {index: mark for index, mark in marks.items() if chain[index].tokens >= MODELS[model][1]}
        config, now = body.get("output_config", {}), time.monotonic()

        def key(index):
            effort = config.get("effort") if chain[index].message is not None else None
            return model, json.dumps(config.get("format")), effort, chain[index].digest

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


class AutomaticCache:
    """OpenAI's: every prompt is kept, and is read back in steps of 128 tokens from 1,024."""

    def __init__(self):
        self._entries = set()

    def use(self, name, chain):
        model, usage = OPENAI_MODELS[name], Usage()
        kept = {(name, each.digest): each.tokens // 128 * 128 for each in chain[1:] if each.tokens >= 1024}
        if not model.compatible:
            usage.cache_read = max((count for key, count in kept.items() if key in self._entries), default=0)
            if model.rates[3]:
                usage.cache_write = max(kept.values(), default=0) - usage.cache_read
            self._entries.update(kept)
        usage.input = chain[-1].tokens - usage.prompt
        return usage


def _marked(prefix):
    return bool(prefix.block.get("cache_control"))
