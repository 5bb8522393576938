"""The agent frameworks, each in an environment of its own, and agents written for them.

Each folder has `shop.py`, the agent that the manual shows; `variants.py`, with more agents; and `native.py`,
which runs the shop as the framework itself would. Mark a test that calls `interpreter` with `outside.slow_install`.
"""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.outside import python_environment

FOLDER = Path(__file__).parent
PACKAGES = {
    "adk": ("google-adk==2.17.1", "litellm==1.115.1"),
    "langgraph": ("langgraph==1.3.6", "langchain==1.7.1", "langchain-anthropic==1.9.3"),
    "pydantic-ai": ("pydantic-ai-slim[anthropic]==2.82.0",),
    "openai-agents": ("openai-agents==0.28.0",),
    "strands": ("strands-agents[anthropic]==1.70.0",),
}
NAMES = list(PACKAGES)
A2A_PACKAGES = {
    "adk": ("google-adk[a2a]==2.17.1", "litellm==1.115.1", "a2a-sdk==1.4.1"),
    "agno": ("agno[os,a2a,openai]==3.1.10", "a2a-sdk==0.3.26"),
    "strands": ("strands-agents[anthropic,a2a]==1.70.0", "a2a-sdk==0.3.26"),
}
"""For the frameworks whose folder has `a2a_server.py`."""

# No telemetry, no download of price lists or version numbers, and no search for a cloud's credentials.
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_GCE_CHECK": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def interpreter(name):
    return python_environment(*PACKAGES[name])


def entry(name, agent="shop.py:agent"):
    return str(FOLDER / name / agent)


def model_variables(server):
    """What points every framework at the tests' model server."""
    return {
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": server.key,
        "OPENAI_BASE_URL": server.openai_url,
        "OPENAI_API_KEY": server.key,
    }


def a2a_command(name, script):
    return [python_environment(*A2A_PACKAGES[name]), FOLDER / name / script]


@contextmanager
def a2a_server(name, model, **variables):
    """The URL of the framework's own A2A server. Requests wait in its socket until it has started."""
    command, environment = a2a_command(name, "a2a_server.py"), {**OFFLINE, **model_variables(model), **variables}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        process = subprocess.Popen([*command, str(descriptor)], env=environment, pass_fds=[descriptor])
    try:
        yield url
    finally:
        process.kill()
        process.wait()
