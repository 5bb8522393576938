"""An MCP server for an `mcp` card to stand in front of."""

from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import ElicitRequestURLParams
from pydantic import Field

server = MCPServer("remote")


@server.tool(name="add up")
def add(a: Annotated[int, Field(json_schema_extra={"x-mcp-header": "A"})], b: int) -> int:
    """Adds."""
    return a + b


@server.tool()
def private() -> str:
    """Needs a sign-in."""
    link = ElicitRequestURLParams(message="Sign in first.", url="https://login.example/start", elicitation_id="1")
    raise UrlElicitationRequiredError([link])


@server.tool()
async def grow(ctx: Context) -> str:
    """Gains a tool."""
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "grew"


server.run()
