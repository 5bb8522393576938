"""The shop on Strands' own A2A server. It takes a listening socket's descriptor.

At `/` it streams as it does by default, in status messages, and at `/chunks/` in chunks of an artifact.
"""

import socket
import sys

import uvicorn
from shop import approvals, look_up, model, refund
from strands import Agent
from strands.multiagent.a2a import A2AServer

listener = socket.socket(fileno=int(sys.argv[1]))


def new_agent(context_id):
    tools = [look_up, refund]
    return Agent(model, description="A shop.", tools=tools, interventions=[approvals], callback_handler=None)


def served(path, **options):
    url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
    return A2AServer(agent_factory=new_agent, http_url=url, serve_at_root=True, **options).to_starlette_app()


app = served("/")
app.mount("/chunks", served("/chunks/", enable_a2a_compliant_streaming=True))
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
