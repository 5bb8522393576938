"""The shop on ADK's own A2A server. It takes a listening socket's descriptor."""

import socket
import sys

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from shop import agent

listener = socket.socket(fileno=int(sys.argv[1]))
app = to_a2a(agent, host="127.0.0.1", port=listener.getsockname()[1])
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
