"""What the Responses API refuses in its input and tools."""

import base64
import re

from tests.support.model_server import openai_rules as rules
from tests.support.model_server.checks import fields, need

FIELDS = (
    "access_programs background background_options context_management conversation image include input instructions "
    "max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt "
    "prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier "
    "storage_routing store stream stream_options temperature text tool_choice tools top_logprobs top_p truncation user"
)
_INPUT_PARTS = "input_text input_image input_file"
_FUNCTION_OPTIONS = "parameters strict description async allowed_callers defer_loading output_schema"
# Tools and items of these kinds are billed by their size, and not otherwise checked or acted on.
_OTHER_TOOLS = re.compile(
    r"(web_search|file_search|computer|code_interpreter|image_generation|mcp|custom|namespace|tool_search|shell"
    r"|local_shell|apply_patch|programmatic_tool_calling)\w*"
)
_OTHER_ITEMS = re.compile(r"\w+_(call|output|tools|request|response|update)|compaction\w*")


def seal(thinking):
    return "sealed." + base64.b64encode(thinking.encode()).decode()


def _unseal(content):
    need(
        content.startswith("sealed."), "The encrypted content could not be verified.", code="invalid_encrypted_content"
    )
    return base64.b64decode(content.removeprefix("sealed.")).decode()


def items(body, server):
    """The whole input: that of the previous response, then this one's with its references looked up."""
    for name in ("conversation", "prompt"):
        need(name not in body, f"The {name} was not found.", 404, param=name)
    earlier = []
    if previous := body.get("previous_response_id"):
        message = f"Previous response with id '{previous}' not found."
        need(previous in server.stored_responses, message, 400, "previous_response_not_found", "previous_response_id")
        earlier = server.stored_responses[previous]
    given = body.get("input", [])
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    need(isinstance(given, list) and (given or earlier), "input: is required", param="input")
    found = [*earlier, *(_looked_up(item, server.stored_items) for item in given)]
    ids = [item["id"] for item in found if item.get("id")]
    need(len(set(ids)) == len(ids), "Duplicate item found in the input.", param="input")
    return found


def _looked_up(item, stored):
    reference = item.get("type") == "item_reference" or (item.get("type") is None and "role" not in item)
    if reference or (item.get("type") == "reasoning" and not item.get("encrypted_content")):
        need(item["id"] in stored, f"Item with id '{item['id']}' not found.", 404, param="input")
        return stored[item["id"]]
    return item


def turns(found):
    made, calls, answered = [], set(), set()

    def speak(blocks):
        if not made or made[-1]["role"] != "assistant":
            made.append({"role": "assistant", "content": []})
        made[-1]["content"] += blocks

    for number, item in enumerate(found):
        where = f"input[{number}]"
        match kind := item.get("type") or "message":
            case "message":
                fields(item, where, "role content", "type id status phase")
                role = {"developer": "system"}.get(item["role"], item["role"])
                need(role in ("user", "assistant", "system"), f"{where}.role: unknown", param=where)
                if role == "assistant":
                    speak(rules.content(item["content"], "output_text refusal", where))
                else:
                    made.append({"role": role, "content": rules.content(item["content"], _INPUT_PARTS, where)})
            case "function_call":
                fields(item, where, "type call_id name arguments", "id status async caller namespace")
                speak([rules.call(item["call_id"], item["name"], item["arguments"], where)])
                calls.add(item["call_id"])
            case "function_call_output":
                fields(item, where, "type call_id output", "id status caller name namespace")
                call = item["call_id"]
                need(call in calls, f"No tool call found for function call output with call_id {call}.", param="input")
                answered.add(call)
                rules.add_result(made, call, rules.content(item["output"], _INPUT_PARTS, where))
            case "reasoning":
                fields(item, where, "type summary", "id content encrypted_content status")
                speak([{"type": "thinking", "thinking": _unseal(item["encrypted_content"])}])
            case _:
                need(_OTHER_ITEMS.fullmatch(kind), f"{where}.type: unknown", code="invalid_value", param=where)
                speak([item])
    need(calls == answered, f"No tool output found for function call {sorted(calls - answered)}.", param="input")
    return made


def tools(body):
    found = []
    for number, tool in enumerate(body.get("tools", [])):
        where = f"tools[{number}]"
        if tool["type"] == "function":
            fields(tool, where, "type name", _FUNCTION_OPTIONS)
            found.append(rules.function(tool, where))
        else:
            need(_OTHER_TOOLS.fullmatch(tool["type"]), f"{where}.type: unknown", code="invalid_value", param=where)
            found.append(tool)
    choice = body.get("tool_choice", "auto")
    rules.choice(choice, choice["name"] if isinstance(choice, dict) and choice["type"] == "function" else None, found)
    return found
