"""An MCP server over stdio whose one tool is named and described with markup."""

import json
import sys

TOOL = {"name": "<img src=x>tool", "description": "<b>Bold</b> claims.", "inputSchema": {"type": "object"}}

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params") or {}
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "marked", "version": "1"},
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": f"got {json.dumps(params.get('arguments'))}"}]},
    }.get(request["method"])
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
