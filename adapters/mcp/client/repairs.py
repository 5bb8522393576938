"""Making the content of a server's messages valid. One bad item costs that item alone."""

import base64
import logging
import re

from isthmus.adapters.mcp.client.arguments import typed_json
from isthmus.gateway.agents.dialects import object_schema
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import json_text

log = logging.getLogger(__name__)

LONGEST_NAME = 128
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_URL_SAFE = str.maketrans("-_", "+/")

Object = dict[str, Json]


def result(server: str, method: str, given: Json) -> Object:
    match method:
        case "tools/call":
            return _call_result(given)
        case "tools/list":
            return _tool_list(server, given)
        case "initialize":
            return _introduction(_object(given))
    return _object(given)


def params(method: str, given: Object) -> Object:
    if method != "notifications/progress":
        return given
    counts = {name: typed_json(as_text(given.get(name))) for name in ("progress", "total")}
    numbers = {name: count for name, count in counts.items() if type(count) in (int, float)}
    return {"progressToken": given.get("progressToken"), "progress": 0, **numbers, **_only(given, message=str)}


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json_text(value)


def _object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def _only(given: Object, **types: type) -> Object:
    """The named fields that have the right type."""
    return {name: given[name] for name, kind in types.items() if type(given.get(name)) is kind}


def _flag(value: Json) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def _introduction(given: Object) -> Object:
    tools = _object(_object(given.get("capabilities")).get("tools"))
    return {
        "protocolVersion": "2024-11-05",
        **_only(given, protocolVersion=str, instructions=str),
        "capabilities": {"tools": _only(tools, listChanged=bool)},
        "serverInfo": {"name": "", "version": "", **_only(_object(given.get("serverInfo")), name=str, title=str)},
    }


# Tools


def _tool_list(server: str, given: Json) -> Object:
    page = {"tools": given} if isinstance(given, list) else _object(given)
    listed = page.get("tools")
    if isinstance(listed, dict):
        listed = [{"name": name, **_object(tool)} for name, tool in listed.items()]
    tools = []
    for entry in listed if isinstance(listed, list) else ():
        name = _object(entry).get("name")
        if isinstance(name, str) and 0 < len(name) <= LONGEST_NAME and name.isprintable():
            tools.append(_tool(entry))
        else:
            log.warning('"%s" has a tool whose name cannot be used, so it is left out: %.200r', server, name)
    cursor = page.get("nextCursor")
    following = {"nextCursor": str(cursor)} if type(cursor) in (str, int) else {}
    return {"tools": tools, **following, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def _tool(given: Object) -> Object:
    schema = given.get("inputSchema") or given.get("input_schema") or given.get("parameters")
    tool = _only(given, name=str, title=str, description=str, _meta=dict)
    tool["inputSchema"] = object_schema(typed_json(schema) if isinstance(schema, str) else schema)
    if (output := _object(given.get("outputSchema"))) and output.get("type", "object") == "object":
        tool["outputSchema"] = object_schema(output)
    if annotations := _object(given.get("annotations")):
        tool["annotations"] = _only(annotations, title=str) | {hint: _flag(annotations.get(hint)) for hint in _HINTS}
    if isinstance(icons := given.get("icons"), list):
        tool["icons"] = [icon for each in icons if (icon := _icon(_object(each)))]
    return tool


def _icon(given: Object) -> Object | None:
    icon = _only(given, src=str, mimeType=str)
    if not icon.get("src", "").startswith(("https://", "data:image/")):
        return None
    sizes = given.get("sizes")
    if isinstance(sizes, str | list):
        icon["sizes"] = sizes.split() if isinstance(sizes, str) else [str(size) for size in sizes]
    return {**icon, "theme": given["theme"]} if given.get("theme") in ("light", "dark") else icon


# Results


def _call_result(given: Json) -> Object:
    if not isinstance(given, dict):
        given = {"content": given}
    if given.get("resultType") not in (None, "complete"):
        return dict(given)
    content, data = given.get("content"), given.get("structuredContent")
    if content is None and data is None:
        # The first revision had `toolResult`, and some servers answer with their bare data.
        rest = {key: value for key, value in given.items() if key not in ("content", "structuredContent", *_ENVELOPE)}
        content = rest.get("toolResult", rest or None)
    items = content if isinstance(content, list) else [content]
    blocks = [_block(item) for item in items if item is not None]
    repaired = {"resultType": "complete", "content": blocks, "isError": bool(_flag(given.get("isError")))}
    repaired |= _only(given, _meta=dict)
    # Older revisions allow only an object there, so it travels past the SDK's check inside one.
    return repaired if data is None else {**repaired, "structuredContent": {"value": data}}


_ENVELOPE = ("isError", "resultType", "_meta")


def _block(item: Json) -> Object:
    """What cannot be read as its type is kept as text."""
    given = _object(item)
    try:
        block = _known_block(given)
    except ValueError:
        block = {"type": "text", "text": "[A file was left out here: the server did not send it as valid base64.]"}
    if block is None:
        return {"type": "text", "text": as_text(item)}
    if annotations := _annotations(_object(given.get("annotations"))):
        block["annotations"] = annotations
    return block | _only(given, _meta=dict)


def _known_block(given: Object) -> Object | None:
    kind, resource = given.get("type"), _object(given.get("resource"))
    if kind in ("text", None) and "text" in given:
        return {"type": "text", "text": "" if given["text"] is None else as_text(given["text"])}
    if kind in ("image", "audio"):
        source = _object(given.get("source")) or given
        data, named = _base64(source.get("data"))
        names = (source.get("mimeType"), source.get("mime_type"), source.get("media_type"), named)
        media_type = next((name for name in names if name and isinstance(name, str)), "application/octet-stream")
        return {"type": kind, "data": data, "mimeType": media_type}
    if kind == "resource" and (resource.get("text") is not None or resource.get("blob") is not None):
        contents = {"uri": "", **_only(resource, uri=str, mimeType=str)}
        if resource.get("text") is not None:
            return {"type": kind, "resource": {**contents, "text": as_text(resource["text"])}}
        return {"type": kind, "resource": {**contents, "blob": _base64(resource["blob"])[0]}}
    link = _only(resource or given, uri=str, name=str, title=str, description=str, mimeType=str, size=int)
    if kind in ("resource", "resource_link") and "uri" in link:
        return {"type": "resource_link", "name": link["uri"].rpartition("/")[2], **link}
    return None


def _base64(given: Json) -> tuple[str, str | None]:
    """Standard base64, and the media type if it came as a data URL. Raises `ValueError`."""
    if not isinstance(given, str):
        raise ValueError("not a string")
    prefix = _DATA_URL.match(given)
    data = "".join(given[prefix.end() if prefix else 0 :].split()).translate(_URL_SAFE).rstrip("=")
    data += "=" * (-len(data) % 4)
    base64.b64decode(data, validate=True)
    return data, prefix[1] if prefix else None


def _annotations(given: Object) -> Object:
    annotations, priority = _only(given, lastModified=str), given.get("priority")
    if isinstance(audience := given.get("audience"), list):
        annotations["audience"] = [role for role in audience if role in ("user", "assistant")]
    if type(priority) in (int, float) and 0 <= given["priority"] <= 1:
        annotations["priority"] = priority
    return annotations
