"""A server on the Python SDK 1.6.0, which stops at a first request that is not `initialize`."""

import os
import sys

from mcp.server.fastmcp import FastMCP

server = FastMCP("old")


@server.tool()
def add(a: int, b: int = 1) -> int:
    return a + b


@server.tool()
def crash() -> None:
    os._exit(3)


with open(sys.argv[1], "a") as starts:
    starts.write(".")
server.run()
