"""From the SDK's types to the gateway's."""

import base64
from urllib.parse import unquote

import mcp_types as types

from isthmus.adapters.mcp.client.outcomes import Asking, Broken, Question, Result
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part, Text, text_first, text_of


def ability(tool: types.Tool) -> Ability:
    return Ability(
        name=tool.name,
        description=tool.description or "",
        title=tool.title,
        input_schema=tool.input_schema,
        annotations=tool.annotations.model_dump(by_alias=True, exclude_none=True) if tool.annotations else None,
        output_schema=tool.output_schema,
        icons=[icon.model_dump(by_alias=True, exclude_none=True) for icon in tool.icons or ()] or None,
        meta=tool.meta,
    )


def question(params: types.ElicitRequestParams) -> Question:
    if isinstance(params, types.ElicitRequestFormParams):
        return Question(params.message, params.requested_schema)
    if not params.url.lower().startswith(("https://", "http://")):
        raise Broken("It asked for a link to be opened that is not an http or https URL.")
    return Question(params.message, url=params.url)


def outcome(result: types.CallToolResult | types.InputRequiredResult) -> Result | Asking:
    if isinstance(result, types.InputRequiredResult):
        questions = {}
        for name, request in (result.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                raise Broken(f"It asked for {request.method}, which the gateway does not offer.")
            questions[name] = question(request.params)
        return Asking(questions, "continue", result.request_state)
    parts = [_part(block) for block in result.content]
    if result.structured_content is not None:
        parts.append(Data(result.structured_content["value"]))  # As `repairs` wrapped it.
    if result.is_error:
        rest = tuple(part for part in parts if not isinstance(part, Text))
        return Result(rest, text_of(parts) or "The tool reported an error, and gave no reason.")
    return Result(text_first(parts))


def _part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent():
            return Text(block.text, metadata=_metadata(block))
        case types.ImageContent() | types.AudioContent():
            return File(None, base64.b64decode(block.data), block.mime_type, metadata=_metadata(block))
        case types.ResourceLink():
            metadata = _metadata(block, "title", "description", "size")
            return File(block.name, None, block.mime_type, block.uri, metadata=metadata)
        case types.EmbeddedResource(resource=resource):
            media_type = resource.mime_type
            if isinstance(resource, types.TextResourceContents):
                content, media_type = resource.text.encode(), media_type or "text/plain"
            else:
                content = base64.b64decode(resource.blob)
            name = unquote(resource.uri.partition("?")[0].rpartition("/")[2]) or None
            return File(name, content, media_type, metadata={"uri": resource.uri, **(_metadata(block) or {})})


def _metadata(block: types.ContentBlock, *names: str) -> dict[str, Json] | None:
    return (
        block.model_dump(mode="json", by_alias=True, exclude_none=True, include={"annotations", "meta", *names}) or None
    )
