"""A shop on Agno's own A2A server, at `/a2a/agents/shop`. It takes a listening socket's descriptor."""

import socket
import sys

import uvicorn
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.os import AgentOS


def look_up(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} was delivered."


agent = Agent(id="shop", name="shop", model=OpenAIChat(id="gpt-4.1"), tools=[look_up], telemetry=False)
app = AgentOS(agents=[agent], a2a_interface=True, telemetry=False).get_app()
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([socket.socket(fileno=int(sys.argv[1]))])
