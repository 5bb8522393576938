"""What the model server refuses."""

import base64
import binascii
import hashlib
import re
from itertools import pairwise

from tests.support.model_server_billing import MODELS, blocks_of, canonical, prefixes

CONTEXT_WINDOW, MAX_OUTPUT = 1_000_000, 128_000
AFTER_THINKING = "toolu_thought"

_COUNTED = {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "cache_control"}
_FIELDS = _COUNTED | {"max_tokens", "stream", "metadata", "stop_sequences", "service_tier", "inference_geo"}
# For each kind of block: the roles that may send it, its required fields and its optional ones.
_BLOCKS = {
    "text": ("user assistant system result", "text", "cache_control citations"),
    "image": ("user result", "source", "cache_control"),
    "document": ("user result", "source", "cache_control title context citations"),
    "tool_use": ("assistant", "id name input", "cache_control caller"),
    "tool_result": ("user", "tool_use_id", "cache_control content is_error"),
    "thinking": ("assistant", "thinking signature", ""),
    "redacted_thinking": ("assistant", "data", ""),
}
_MEDIA = {
    ("image", "image/png"): b"\x89PNG",
    ("image", "image/jpeg"): b"\xff\xd8",
    ("image", "image/gif"): b"GIF8",
    ("image", "image/webp"): b"RIFF",
    ("document", "application/pdf"): b"%PDF",
}
_SCHEMA_WORDS = (
    "type properties required additionalProperties items minItems enum const anyOf allOf $ref $defs definitions "
    "description title default format pattern"
)


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def need(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def sign(thinking, prefix):
    """Vouches for the thinking and for what came before it, and grows with it as a real signature does."""
    seal = hashlib.sha256(thinking.encode()).hexdigest()[:32]
    return f"{seal}.{prefix[:32]}.{'A' * len(thinking.encode())}"


def check(body, paused, counting=False):
    """Returns the prompt's prefixes. `paused` holds the last block of each reply that stopped with `pause_turn`."""
    required = "model messages" if counting else "model messages max_tokens"
    _fields(body, "request", required, " ".join(_COUNTED if counting else _FIELDS))
    need(body["model"] in MODELS, f"model: {body['model']}", 404)
    limit = body.get("max_tokens", 1)
    need(type(limit) is int and 1 <= limit <= MAX_OUTPUT, f"max_tokens: must be from 1 to {MAX_OUTPUT}")
    need(body.get("thinking", {"type": "adaptive"})["type"] == "adaptive", "thinking: only adaptive is supported")
    need(body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "none"), "tool_choice: cannot be forced")
    _output_config(body.get("output_config", {}))
    _tools(body.get("tools", []))
    for block in blocks_of(body.get("system") or []):
        _block(block, "system", "system")
    _messages(body["messages"], paused)
    chain = prefixes(body)
    marks = sum(bool(holder.get("cache_control")) for holder in (body, *(prefix.block for prefix in chain)))
    need(marks <= 4, f"at most 4 blocks may have cache_control, and {marks} do")
    need(counting or chain[-1].tokens <= CONTEXT_WINDOW, f"prompt is too long: {chain[-1].tokens} tokens")
    _thinking(body["messages"], chain)
    return chain


def _fields(value, where, required, optional=""):
    need(isinstance(value, dict), f"{where}: must be an object")
    for name in required.split():
        need(name in value, f"{where}.{name}: field required")
    for name in value:
        need(name in f"{required} {optional}".split(), f"{where}.{name}: extra inputs are not permitted")


def _output_config(config):
    _fields(config, "output_config", "", "effort format")
    need(config.get("effort") in (None, "low", "medium", "high", "xhigh", "max"), "output_config.effort: unknown")
    if form := config.get("format"):
        _fields(form, "output_config.format", "type schema")
        need(form["type"] == "json_schema", "output_config.format.type: must be json_schema")
        _strict(form["schema"], "output_config.format.schema", form["schema"])


def _strict(schema, where, root):
    _fields(schema, where, "", _SCHEMA_WORDS)
    need(schema.keys() & {"type", "enum", "const", "anyOf", "allOf", "$ref"}, f"{where}: needs a type")
    if "object" in schema.get("type", ""):
        need(schema.get("additionalProperties") is False, f"{where}: additionalProperties must be false")
    need(schema.get("minItems", 0) in (0, 1), f"{where}: minItems must be 0 or 1")
    if "$ref" in schema:
        group, _, name = schema["$ref"].removeprefix("#/").partition("/")
        need(name in root.get(group, {}), f"{where}: $ref must name a definition in this schema")
    named = [child for group in ("properties", "$defs", "definitions") for child in schema.get(group, {}).values()]
    items = [schema["items"]] if "items" in schema else []
    for child in (*named, *items, *schema.get("anyOf", []), *schema.get("allOf", [])):
        _strict(child, where, root)


def _tools(tools):
    for number, tool in enumerate(tools):
        where = f"tools.{number}"
        _fields(tool, where, "name input_schema", "description strict cache_control type input_examples")
        need(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"{where}.name: must match [a-zA-Z0-9_-]{{1,128}}")
        need(isinstance(tool.get("description", ""), str), f"{where}.description: must be a string")
        schema = tool["input_schema"]
        need(not schema.keys() & {"anyOf", "oneOf", "allOf"}, f"{where}: no anyOf, oneOf or allOf at the top level")
        need(schema.get("type") == "object", f"{where}.input_schema.type: must be object")
        if tool.get("strict"):
            _strict(schema, f"{where}.input_schema", schema)
    need(len({tool["name"] for tool in tools}) == len(tools), "tools: names must be unique")


def _block(block, role, where):
    need(isinstance(block, dict) and block.get("type") in _BLOCKS, f"{where}: unknown kind of block")
    kind = block["type"]
    roles, required, optional = _BLOCKS[kind]
    need(role in roles.split(), f"{where}: a {kind} block is not allowed here")
    _fields(block, f"{where}.{kind}", f"type {required}", optional)
    if kind == "text":
        need(block["text"].strip(), f"{where}: text blocks must not be empty")
    elif kind == "tool_use":
        need(isinstance(block["input"], dict), f"{where}.input: must be an object")
    elif kind == "tool_result":
        need(block.get("content") or not block.get("is_error"), f"{where}: an error result must not be empty")
        for inner in blocks_of(block.get("content") or []):
            _block(inner, "result", where)
    elif kind in ("image", "document"):
        _source(kind, block["source"], where)


def _source(kind, source, where):
    if source["type"] == "url":
        _fields(source, where, "type url")
        return
    _fields(source, where, "type media_type data")
    if (kind, source["type"], source["media_type"]) == ("document", "text", "text/plain"):
        return
    magic = _MEDIA.get((kind, source["media_type"]))
    need(source["type"] == "base64" and magic, f"{where}: media_type {source['media_type']} is not supported")
    try:
        data = base64.b64decode(source["data"], validate=True)
    except binascii.Error:
        raise Rejected(f"{where}: invalid base64") from None
    need(data.startswith(magic), f"{where}: the data does not match its media_type")


def _messages(messages, paused):
    need(isinstance(messages, list) and messages, "messages: at least one is required")
    expected, resumable, calls, seen = "user", False, [], set()
    for number, message in enumerate(messages):
        where = f"messages.{number}"
        _fields(message, where, "role content")
        role, blocks = message["role"], blocks_of(message["content"])
        need(role == expected or (resumable and role == "assistant"), f"{where}: roles must alternate, from user")
        need(isinstance(blocks, list) and blocks, f"{where}: content must not be empty")
        for block in blocks:
            _block(block, role, where)
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        need(sorted(results) == sorted(calls), f"{where}: each tool_use needs one tool_result in the next message")
        need(all(block["type"] == "tool_result" for block in blocks[: len(calls)]), f"{where}: tool_result goes first")
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        need(len(set(calls) - seen) == len(calls), f"{where}: tool_use ids must be unique")
        seen.update(calls)
        expected = "assistant" if role == "user" else "user"
        resumable = role == "assistant" and canonical(blocks[-1]) in paused
    need(expected == "assistant" or resumable, "messages: prefill is not supported; end with a user message")


def _thinking(messages, chain):
    loop_start = max(
        number
        for number, message in enumerate(messages)
        if message["role"] == "user" and blocks_of(message["content"])[0]["type"] != "tool_result"
    )
    thought = set()
    for before, prefix in pairwise(chain):
        block, where = prefix.block, f"messages.{prefix.message}"
        if block.get("type") == "thinking":
            thought.add(prefix.message)
            due = sign(block["thinking"], before.digest)
            need(block["signature"].split(".")[::2] == due.split(".")[::2], f"{where}: thinking was modified")
            need(prefix.message < loop_start or block["signature"] == due, f"{where}: thinking has another prefix")
        elif block.get("type") == "tool_use" and block["id"].startswith(AFTER_THINKING):
            need(prefix.message < loop_start or prefix.message in thought, f"{where}: thinking was left out")
