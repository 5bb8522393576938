"""What the Messages API refuses."""

import base64
import binascii
import hashlib
import io
import re
from bisect import bisect
from itertools import pairwise

from PIL import Image

from tests.support.model_server.checks import Rejected, fields, need, tool_schema
from tests.support.model_server.tokenizer import blocks_of, canonical, prefixes

CONTEXT_WINDOW, MAX_OUTPUT = 1_000_000, 128_000
WINDOWS = {"claude-haiku-4-5": 200_000}
AFTER_THINKING = "toolu_thought"

_COUNTED = {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "cache_control"}
_FIELDS = _COUNTED | {"max_tokens", "stream", "metadata", "stop_sequences", "service_tier", "inference_geo"}
_FIELDS |= {"speed", "container", "diagnostics"}
# What a beta unlocks, and how the names of such betas start.
_BETAS = {
    "context_management": ("context-management-", "compact-"),
    "compaction": "compact-",
    "mcp_servers": "mcp-client-",
    "thread": "message-threads-",
    "fallbacks": "server-side-fallback-",
    "fallback_credit_token": "fallback-credit-",
    "resumption": "resumption-",
    "task_budget": "task-budgets-",
    "turn_config": ("per-turn-control-", "mid-conversation-output-config-"),
}
# These still take sampling settings, a thinking budget and a forced tool.
_OLDER = ("claude-sonnet-4-6", "claude-haiku-4-5")
_TOOL_OPTIONS = (
    "description strict cache_control type input_examples defer_loading eager_input_streaming allowed_callers"
)
# For each kind of block: the roles that may send it, its required fields and its optional ones.
_BLOCKS = {
    "text": ("user assistant system result", "text", "cache_control citations"),
    "image": ("user result", "source", "cache_control"),
    "document": ("user result", "source", "cache_control title context citations"),
    "tool_use": ("assistant", "id name input", "cache_control caller"),
    "tool_result": ("user", "tool_use_id", "cache_control content is_error"),
    "thinking": ("assistant", "thinking signature", ""),
    "redacted_thinking": ("assistant", "data", ""),
    "tool_reference": ("result", "tool_name", "cache_control"),
    "tool_addition": ("system", "tool", "cache_control"),
    "tool_removal": ("system", "tool", "cache_control"),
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


def sign(thinking, prefix):
    """Vouches for the thinking and for what came before it, and grows with it as a real signature does."""
    seal = hashlib.sha256(thinking.encode()).hexdigest()[:32]
    return f"{seal}.{prefix[:32]}.{'A' * len(thinking.encode())}"


def check(body, model, betas, paused, *, counting, alternating):
    """Returns the prompt's prefixes. `paused` holds the last block of each reply that stopped with `pause_turn`."""
    older = model in _OLDER
    unlocked = {name for name, starts in _BETAS.items() if any(beta.startswith(starts) for beta in betas)}
    allowed = (_COUNTED if counting else _FIELDS) | (unlocked - {"task_budget", "turn_config"})
    if older and not counting:
        allowed |= {"temperature", "top_p", "top_k"}
    fields(body, "request", "model messages" if counting else "model messages max_tokens", " ".join(allowed))
    limit = body.get("max_tokens", MAX_OUTPUT)
    need(type(limit) is int and 1 <= limit <= MAX_OUTPUT, f"max_tokens: must be from 1 to {MAX_OUTPUT}")
    need(type(body.get("stream", False)) is bool, "stream: must be a boolean")
    if older:
        _older_controls(body, limit)
    else:
        need(body.get("thinking", {"type": "adaptive"})["type"] == "adaptive", "thinking: only adaptive is supported")
        need(body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "none"), "tool_choice: cannot be forced")
    _output_config(body.get("output_config", {}), "task_budget" if "task_budget" in unlocked else "")
    _effort(body.get("output_config", {}).get("effort"), model)
    _tools(body.get("tools", []))
    for block in blocks_of(body.get("system") or []):
        _block(block, "system", "system")
    turns = _turns(body["messages"], model, "turn_config" in unlocked, alternating)
    _order(turns, paused, alternating, prefill=model == "claude-haiku-4-5" and not alternating)
    chain = prefixes(body)
    marks = sum(bool(holder.get("cache_control")) for holder in (body, *(prefix.block for prefix in chain)))
    need(marks <= 4, f"at most 4 blocks may have cache_control, and {marks} do")
    need(
        counting or chain[-1].tokens <= WINDOWS.get(model, CONTEXT_WINDOW),
        f"prompt is too long: {chain[-1].tokens} tokens",
    )
    _pictures([prefix.block for prefix in chain])
    _thinking(turns, chain)
    return chain


def _older_controls(body, limit):
    thinking, choice = body.get("thinking", {"type": "disabled"}), body.get("tool_choice", {"type": "auto"})
    need(thinking["type"] in ("adaptive", "enabled", "disabled"), "thinking.type: unknown")
    need(choice["type"] in ("auto", "none", "any", "tool"), "tool_choice.type: unknown")
    need(0 <= body.get("temperature", 1) <= 1, "temperature: must be from 0 to 1")
    need(not {"temperature", "top_p"} <= body.keys(), "temperature and top_p cannot both be given")
    if thinking["type"] == "enabled":
        need(1024 <= thinking["budget_tokens"] < limit, "thinking.budget_tokens: must be from 1024 to below max_tokens")
    if thinking["type"] != "disabled":
        need(body.get("temperature", 1) == 1, "temperature: must be 1 when thinking is on")
    if choice["type"] in ("any", "tool"):
        names = [tool.get("name") for tool in body.get("tools", [])]
        need(thinking["type"] == "disabled", "tool_choice: cannot be forced when thinking is on")
        need(names and (choice["type"] == "any" or choice["name"] in names), "tool_choice: no such tool")


def _output_config(config, unlocked):
    fields(config, "output_config", "", f"effort format {unlocked}")
    need(config.get("effort") in (None, "low", "medium", "high", "xhigh", "max"), "output_config.effort: unknown")
    if form := config.get("format"):
        fields(form, "output_config.format", "type schema")
        need(form["type"] == "json_schema", "output_config.format.type: must be json_schema")
        _strict(form["schema"], "output_config.format.schema", form["schema"])
        _not_recursive(form["schema"], form["schema"])


def _effort(effort, model):
    need(effort is None or model != "claude-haiku-4-5", "This model does not support the effort parameter.")
    need(effort != "xhigh" or model != "claude-sonnet-4-6", "This model does not support effort level 'xhigh'.")


def _pictures(blocks):
    inner = [
        each for block in blocks if block.get("type") == "tool_result" for each in blocks_of(block.get("content") or [])
    ]
    sources = [block["source"] for block in (*blocks, *inner) if block.get("type") == "image"]
    need(len(sources) <= 100, "a request may have at most 100 images")
    longest = 8000 if len(sources) <= 20 else 2000
    for data in (source["data"] for source in sources if source["type"] == "base64"):
        need(len(data) <= 5 * 2**20, "image exceeds 5 MB maximum")
        try:
            with Image.open(io.BytesIO(base64.b64decode(data))) as picture:
                need(max(picture.size) <= longest, f"image dimensions exceed max allowed size: {longest} pixels")
                picture.load()
        except OSError:
            raise Rejected("Could not process image") from None


def _not_recursive(schema, root, followed=()):
    if isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str):
        need(reference not in followed, "output_config.format.schema: recursive schemas are not supported")
        group, _, name = reference.removeprefix("#/").partition("/")
        _not_recursive(root.get(group, {}).get(name), root, (*followed, reference))
    elif isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            _not_recursive(child, root, followed)


def _strict(schema, where, root):
    fields(schema, where, "", _SCHEMA_WORDS)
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
        if tool.get("type") not in (None, "custom"):
            need(re.fullmatch(r"[a-z_0-9]+_20[0-9]{6}|mcp_toolset", tool["type"]), f"{where}.type: unknown")
            continue
        fields(tool, where, "name input_schema", _TOOL_OPTIONS)
        need(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"{where}.name: must match [a-zA-Z0-9_-]{{1,128}}")
        need(isinstance(tool.get("description", ""), str), f"{where}.description: must be a string")
        schema = tool["input_schema"]
        need(not schema.keys() & {"anyOf", "oneOf", "allOf"}, f"{where}: no anyOf, oneOf or allOf at the top level")
        need(schema.get("type") == "object", f"{where}.input_schema.type: must be object")
        tool_schema(schema, f"{where}.input_schema")
        for name in schema.get("properties", {}):
            need(
                re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), f"{where}: property keys must match [a-zA-Z0-9_.-]{{1,64}}"
            )
        if tool.get("strict"):
            _strict(schema, f"{where}.input_schema", schema)
    names = [tool["name"] for tool in tools if "name" in tool]
    need(len(set(names)) == len(names), "tools: names must be unique")


def _block(block, role, where):
    need(isinstance(block, dict) and block.get("type") in _BLOCKS, f"{where}: unknown kind of block")
    kind = block["type"]
    roles, required, optional = _BLOCKS[kind]
    need(role in roles.split(), f"{where}: a {kind} block is not allowed here")
    fields(block, f"{where}.{kind}", f"type {required}", optional)
    if kind == "text":
        need(block["text"].strip(), f"{where}: text blocks must not be empty")
    elif kind == "tool_use":
        need(isinstance(block["input"], dict), f"{where}.input: must be an object")
    elif kind == "tool_result":
        need(block.get("content") or not block.get("is_error"), f"{where}: an error result must not be empty")
        for inner in blocks_of(block.get("content") or []):
            _block(inner, "result", where)
            need(inner["type"] == "text" or not block.get("is_error"), f"{where}: an error result must be all text")
    elif kind in ("image", "document"):
        _source(kind, block["source"], where)


def _source(kind, source, where):
    if source["type"] == "url":
        fields(source, where, "type url")
        return
    if source["type"] == "file":
        fields(source, where, "type file_id")
        return
    fields(source, where, "type media_type data")
    if (kind, source["type"], source["media_type"]) == ("document", "text", "text/plain"):
        return
    magic = _MEDIA.get((kind, source["media_type"]))
    need(source["type"] == "base64" and magic, f"{where}: media_type {source['media_type']} is not supported")
    try:
        data = base64.b64decode(source["data"], validate=True)
    except binascii.Error:
        raise Rejected(f"{where}: invalid base64") from None
    need(data.startswith(magic), f"{where}: the data does not match its media_type")
    need(kind == "image" or b"%%EOF" in data, f"{where}: The PDF specified was not valid.")


def _turns(messages, model, turn_config, alternating):
    """The number, role and blocks of each turn. System messages are none, and neighbours of one role may be joined."""
    need(isinstance(messages, list) and messages, "messages: at least one is required")
    turns = []
    for number, message in enumerate(messages):
        where = f"messages.{number}"
        fields(message, where, "role content", "output_config" if turn_config else "")
        role, blocks = message["role"], blocks_of(message["content"])
        need(role in ("user", "assistant", "system"), f"{where}.role: unknown")
        need(isinstance(blocks, list) and (blocks or "output_config" in message), f"{where}: content must not be empty")
        for block in blocks:
            _block(block, role, where)
        if role == "system":
            need(turns and "-4-" not in model, f"{where}: use the top-level system field, not this role")
        elif not alternating and turns and turns[-1][1] == role:
            turns[-1][2].extend(blocks)
        else:
            turns.append((number, role, list(blocks)))
    return turns


def _order(turns, paused, alternating, prefill):
    expected, resumable, calls, seen = "user", False, [], set()
    for number, role, blocks in turns:
        where = f"messages.{number}"
        in_turn = role == expected or (resumable and role == "assistant")
        need(in_turn or not alternating, f"{where}: roles must alternate, from user")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        need(sorted(results) == sorted(calls), f"{where}: each tool_use needs one tool_result in the next message")
        need(all(block["type"] == "tool_result" for block in blocks[: len(calls)]), f"{where}: tool_result goes first")
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        need(len(set(calls) - seen) == len(calls), f"{where}: tool_use ids must be unique")
        seen.update(calls)
        expected = "assistant" if role == "user" else "user"
        resumable = role == "assistant" and canonical(blocks[-1]) in paused
    need(expected == "assistant" or resumable or prefill, "messages: prefill is not supported; end with a user message")


def _thinking(turns, chain):
    asked = (number for number, role, blocks in turns if role == "user" and blocks[0]["type"] != "tool_result")
    loop_start, starts = max(asked, default=0), [number for number, _, _ in turns]
    thought = set()
    for before, prefix in pairwise(chain):
        block, where = prefix.block, f"messages.{prefix.message}"
        if block.get("type") == "thinking":
            thought.add(bisect(starts, prefix.message))
            due = sign(block["thinking"], before.digest)
            need(block["signature"].split(".")[::2] == due.split(".")[::2], f"{where}: thinking was modified")
            need(prefix.message < loop_start or block["signature"] == due, f"{where}: thinking has another prefix")
        elif block.get("type") == "tool_use" and block["id"].startswith(AFTER_THINKING):
            kept = bisect(starts, prefix.message) in thought
            need(prefix.message < loop_start or kept, f"{where}: thinking was left out")
