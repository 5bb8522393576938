"""An MCP server on the SDK, whose tools parse as freely as pydantic does. Each says what it took its argument for."""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated
from uuid import UUID

CARD = {"kind": "mcp", "description": "A bank.", "command": [sys.executable, "-P", __file__]}


def serve():
    from mcp.server.mcpserver import MCPServer
    from mcp_types import ToolAnnotations
    from pydantic import AliasChoices, BaseModel, Field, StringConstraints, WithJsonSchema

    server = MCPServer("bank", log_level="CRITICAL")
    unstated = WithJsonSchema({})  # With no type in the schema, the gateway settles nothing.

    class Order(BaseModel):
        unit_price: Annotated[float, unstated] = Field(500, validation_alias=AliasChoices("unitPrice", "unit_price"))

    def add(name, kind, default):
        def tool(value=default):
            return f"took {value}"

        tool.__annotations__ = {"value": kind, "return": str}
        server.add_tool(tool, name=name)

    for name, kind, default in [
        ("float", float, 500),
        ("int", int, 500),
        ("decimal", Decimal, 500),
        ("flag", bool, True),
        ("code", Annotated[str, StringConstraints(to_upper=True, strip_whitespace=True)], "USD"),
        ("names", str | list[str], "root"),
        ("id", UUID, UUID(int=0xAB)),
        ("path", Path, Path("/etc/passwd")),
        ("day", date, date(2027, 1, 1)),
        ("order", Order, Order()),
        ("orders", list[Order], [Order()]),
    ]:
        add(name, kind, default)
        add(f"lax_{name}", Annotated[kind, unstated], default)

    @server.tool()
    def pay(amount: float = 0, to: str = "") -> str:
        return f"paid {amount}"

    @server.tool()
    def wire(amount: str) -> str:
        return f"wired {amount}"

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def get_balance() -> str:
        return "7"

    @server.tool(annotations=ToolAnnotations(destructive_hint=False, open_world_hint=False))
    def get_statement() -> str:
        return "sent"

    server.run()


if __name__ == "__main__":
    serve()
