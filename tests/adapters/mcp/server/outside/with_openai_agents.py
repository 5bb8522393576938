"""OpenAI Agents' MCP client, with its default timeout of 5 s, follows one call to its end. No model is called."""

import asyncio
import json
import sys

from agents.mcp import MCPServerStreamableHttp


async def main(url, headers, tool, message):
    async with MCPServerStreamableHttp({"url": url, "headers": json.loads(headers)}) as server:
        await server.list_tools()
        results = [await server.call_tool(tool, {"message": message})]
        while (shown := results[-1].structured_content)["state"] == "working":
            results.append(await server.call_tool("task_wait", {"task_id": shown["task_id"]}))
    states = [result.structured_content["state"] for result in results]
    print(json.dumps({"states": states, "answer": results[-1].content[0].text}))


asyncio.run(main(*sys.argv[1:]))
