"""Starting each gateway, in its own environment, in front of one upstream agent or model. All stay on loopback."""

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import apsw
import certifi

from benchmarks.load import A2A, MODERN, OLDER, A2AStream, Mcp
from benchmarks.programs import ROOT, ask, environment, launched, timed
from isthmus.wiring.files import state_folder
from tests.support.homes import ISTHMUS, isthmus, write_home
from tests.support.model_server import ModelServer
from tests.support.postgres import PostgresServer, free_port, sql
from tests.support.replicas import Client

LITELLM = ("litellm[proxy]==1.108.22", "a2a-sdk>=1.1,<2")
CONTEXTFORGE = ("mcp-contextforge-gateway==1.1.0",)
STREAMING, STREAMED, LIGHT = "A2A, streaming agent", "A2A stream, streaming agent", "A2A, light agent"


@dataclass
class Upstream:
    """The URLs of the two agents, and their processes."""

    light: str
    streaming: str
    pids: list


@dataclass
class Running:
    pids: list
    """The gateway first, then its database server if it has one."""
    ready_seconds: float
    ways: dict
    env: dict = field(default_factory=dict)
    """What a command needs to open the same database."""
    is_indexed: Callable = lambda: True
    """Whether every run that has ended can be searched."""


@dataclass
class ModelGateway:
    pids: list
    """The process that takes the model calls first, then any others that work for it."""
    url: str
    key: str
    owner: Client | None = None
    """For Isthmus: a caller of the replica on which tasks are to be started."""


@contextmanager
def _agent(folder, *application):
    folder.mkdir()
    url = f"http://127.0.0.1:{(port := free_port())}/"
    command = [sys.executable, "-m", "uvicorn", *application, "--app-dir", ROOT, "--port", port, "--no-access-log"]
    command += ["--lifespan", "off", "--timeout-keep-alive", 75]
    with launched(command, folder, f"{url}.well-known/agent-card.json", {"AGENT_URL": url}) as (process, _):
        yield url, process.pid


@contextmanager
def upstream(folder):
    with (
        _agent(folder / "light-agent", "benchmarks.light_agent:app") as (light, light_pid),
        _agent(folder / "sdk-agent", "benchmarks.sdk_agent:app", "--factory") as (streaming, streaming_pid),
    ):
        yield Upstream(light, streaming, [light_pid, streaming_pid])


def a2a_ways(light, streaming, token=""):
    return {STREAMING: A2A(streaming, token), STREAMED: A2AStream(streaming, token), LIGHT: A2A(light, token)}


def our_ways(url, token):
    mcp = {f"MCP {revision}": Mcp(f"{url}/mcp", token, revision, "up", "message") for revision in (MODERN, OLDER)}
    return a2a_ways(f"{url}/a2a/up/", f"{url}/a2a/sdk/", token) | mcp


@contextmanager
def our_home(folder, remote, *, postgres=False, cards=()):
    """As shipped: the starter home with its policy, a token, the guards, the audit trail, the log, durable commits.

    Yields the token, the environment that names the database, and the database server's process if there is one.
    """
    isthmus(folder, "init", folder)
    urls = {"up": remote.light, "sdk": remote.streaming}
    agents = {name: {"kind": "a2a", "description": "Echoes.", "url": url} for name, url in urls.items()}
    write_home(folder, agents | dict(cards))
    with PostgresServer(durable=True) if postgres else nullcontext() as database:
        env = {"ISTHMUS_DATABASE": database.create()} if database else {}
        token = isthmus(folder, "token", "create", "bench", env=env).stdout.strip()
        yield token, env, [database.process.pid] if database else []


@contextmanager
def serving(home, env, *options, folder=None, start=launched):
    """Yields the URL of `isthmus serve`, its process and the seconds that it took to start."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [*ISTHMUS, "serve", "--home", home, "--port", port, *options]
    with start(command, folder or home, f"{url}/readyz", env) as started:
        yield url, *started


@contextmanager
def ours(folder, remote, *, postgres=False, cards=()):
    with our_home(folder, remote, postgres=postgres, cards=cards) as (token, env, database):
        env |= {"TEST_MODEL_KEY": os.environ.get("TEST_MODEL_KEY", "")}
        with serving(folder, env, start=timed) as (url, process, seconds):
            yield Running(
                [process.pid, *database], seconds, our_ways(url, token), env, partial(_is_indexed, folder, env)
            )


def _is_indexed(home, env):
    queued = "SELECT 1 FROM search_queue LIMIT 1"
    if url := env.get("ISTHMUS_DATABASE"):
        return not sql(url, queued)
    [path] = state_folder(home).glob("*.db")
    with closing(apsw.Connection(str(path))) as database:
        return not database.execute(queued).fetchall()


@contextmanager
def model_server(chunks, gap):
    """Yields its URL. Each of its answers has that many chunks of one token, `gap` seconds apart."""
    command = [sys.executable, "-m", "tests.support.model_server", "--chunks", str(chunks), "--delay", str(gap)]
    with subprocess.Popen(command, cwd=ROOT, env={"PATH": os.defpath}, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() or sys.exit("The model server did not start.")
        finally:
            process.terminate()


@contextmanager
def our_endpoint(folder, model_url, card, *, postgres=False, replicas=1):
    """As `ours`, with `card` as the agent `up`, under a cap and a budget that are too high to be reached.

    Tasks start on the first replica, and model calls go to the last.
    """
    isthmus(folder, "init", folder)
    run = {"max_cost_usd": 1000, "max_seconds": 36_000}
    budgets = [{"per": "caller", "period": "day", "max_cost_usd": 100_000}]
    policy = {"overrides": ["default"], "run": run, "budgets": budgets}
    write_home(folder, {"up": card}, {"bench": policy}, {"limits": {"remote_idle_seconds": 36_000}})
    with ExitStack() as stack:
        database = stack.enter_context(PostgresServer(durable=True)) if postgres else None
        env, pids = ({"ISTHMUS_DATABASE": database.create()}, [database.process.pid]) if database else ({}, [])
        token = isthmus(folder, "token", "create", "bench", env=env).stdout.strip()
        key = isthmus(folder, "token", "create", "agent", "--as-agent", "up", env=env).stdout.strip()
        env |= {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": ModelServer.key}
        env |= {"OPENAI_BASE_URL": f"{model_url}/v1", "OPENAI_API_KEY": ModelServer.key}
        urls = []
        for number in range(replicas):
            (own := folder / f"replica-{number}").mkdir()
            url, process, _ = stack.enter_context(serving(folder, env, folder=own))
            urls.append(url)
            pids.insert(0, process.pid)
        yield ModelGateway(pids, urls[-1], key, Client(urls[0], {"Authorization": f"Bearer {token}"}))


@contextmanager
def _litellm(folder, config, start):
    """With a master key, no database and its logs off. Yields its process, seconds to start, URL and key."""
    programs, key, port = environment("litellm", LITELLM, sys.executable), f"sk-{secrets.token_hex(24)}", free_port()
    (folder / "config.yaml").write_text(json.dumps({"general_settings": {"master_key": key}, **config}))
    level = {"level": "ERROR"}
    quiet = {"version": 1, "disable_existing_loggers": False, "loggers": {"uvicorn": level, "uvicorn.access": level}}
    (folder / "log.json").write_text(json.dumps(quiet))
    offline = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {f"LITELLM_LOCAL_{name}": "True" for name in offline}
    env |= {"LITELLM_TELEMETRY_DISABLED": "true", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    env |= {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_OFFLINE": "1"}
    command = [programs / "litellm", "--config", "config.yaml", "--log_config", "log.json", "--num_workers", 1]
    url = f"http://127.0.0.1:{port}"
    with start([*command, "--host", "127.0.0.1", "--port", port], folder, f"{url}/health/liveliness", env) as started:
        yield *started, url, key


@contextmanager
def litellm(folder, remote):
    def agent(name, url, *, streams):
        card = {"name": name, "url": url, "protocolVersion": "1.0", "capabilities": {"streaming": streams}}
        return {"agent_name": name, "agent_card_params": card}

    agents = [agent("up", remote.light, streams=False), agent("sdk", remote.streaming, streams=True)]
    with _litellm(folder, {"agents": agents}, timed) as (process, seconds, url, key):
        yield Running([process.pid], seconds, a2a_ways(f"{url}/a2a/up", f"{url}/a2a/sdk", key))


@contextmanager
def litellm_endpoint(folder, model_url, models):
    """Each model goes to its own vendor's API, so that nothing need be translated."""

    def deployment(name):
        vendor, base = ("anthropic", model_url) if name.startswith("claude") else ("openai", f"{model_url}/v1")
        params = {"model": f"{vendor}/{name}", "api_base": base, "api_key": ModelServer.key}
        return {"model_name": name, "litellm_params": params}

    # It would take the model server's one repeated word for a model that is stuck.
    config = {"model_list": [*map(deployment, models)], "litellm_settings": {"REPEATED_STREAMING_CHUNK_LIMIT": 10**6}}
    with _litellm(folder, config, launched) as (process, _, url, key):
        yield ModelGateway([process.pid], url, key)


@contextmanager
def contextforge(folder, remote):
    """Tuned: it builds a TLS context for each call, so it is given a bundle of one certificate to load."""
    programs, port = environment("contextforge", CONTEXTFORGE, os.environ.get("PYTHON312", "3.12")), free_port()
    bundle = Path(certifi.where()).read_text(encoding="utf-8")
    (folder / "one.pem").write_text(re.search(r"-----BEGIN.*?END CERTIFICATE-----\n", bundle, re.DOTALL)[0])
    keys = "JWT_SECRET_KEY AUTH_ENCRYPTION_SECRET BASIC_AUTH_PASSWORD PLATFORM_ADMIN_PASSWORD DEFAULT_USER_PASSWORD"
    rates = "RATE_LIMIT_LOW_RPM RATE_LIMIT_MEDIUM_RPM RATE_LIMIT_HIGH_RPM TOOL_RATE_LIMIT"
    env = {name: f"Aa1!{secrets.token_urlsafe(36)}" for name in keys.split()} | dict.fromkeys(rates.split(), "1000000")
    env |= {"SSRF_ALLOW_LOCALHOST": "true", "CACHE_TYPE": "memory", "RATE_LIMITING_REDIS_ENABLED": "false"}
    env |= {"MCPGATEWAY_CATALOG_ENABLED": "false", "LOG_LEVEL": "ERROR", "SSL_CERT_FILE": str(folder / "one.pem")}
    env |= {"MCP_INBOUND_PROTOCOL_MODE": "auto"}
    command = [programs / "mcpgateway", "--host", "127.0.0.1", "--port", port, "--workers", 1, "--no-access-log"]
    url = f"http://127.0.0.1:{port}"
    mint = [
        programs / "python",
        "-m",
        "mcpgateway.utils.create_jwt_token",
        "--username",
        "admin@example.com",
        "--admin",
    ]
    minted = subprocess.run([*mint, "--exp", "600"], cwd=folder, env=env, capture_output=True, text=True, check=True)
    token = minted.stdout.split()[-1]
    # Its first start makes its database. Only later ones are timed, as ours are.
    with launched(command, folder, f"{url}/health", env):
        for name, address in (("up", remote.light), ("sdk", remote.streaming)):
            agent = {"name": name, "endpoint_url": address, "agent_type": "jsonrpc", "protocol_version": "1.0"}
            ask(f"{url}/v1/a2a", token, {"agent": agent, "visibility": "public"})
    with timed(command, folder, f"{url}/health", env) as (process, seconds):
        ways = a2a_ways(f"{url}/v1/a2a/up/jsonrpc", f"{url}/v1/a2a/sdk/jsonrpc", token)
        del ways[STREAMED]
        ways |= {
            f"MCP {revision}": Mcp(f"{url}/mcp/", token, revision, "a2a-up", "query") for revision in (MODERN, OLDER)
        }
        yield Running([process.pid], seconds, ways)
