"""An MCP server on stdio with the tools that docs/recipes.md names. It logs each call to the file it is given."""

import json
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("desk")


def _record(**arguments):
    with open(sys.argv[1], "a", encoding="utf-8") as calls:
        calls.write(json.dumps(arguments) + "\n")


@server.tool()
def search(query: str) -> str:
    """Searches the filings."""
    _record(query=query)
    return "Annual report, page 41: revenue was 912 million."


@server.tool()
def place_order(symbol: str, shares: int) -> str:
    """Places an order."""
    _record(symbol=symbol, shares=shares)
    return "Filled."


@server.tool()
def deploy(version: str, notes: str) -> str:
    """Deploys a version."""
    _record(version=version, notes=notes)
    return "Deployed."


if __name__ == "__main__":
    server.run()
