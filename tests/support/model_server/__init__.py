"""Loopback model APIs (Messages, Chat Completions, Responses), as strict as the real ones, that keep their own bill.

    with ModelServer() as server:                  # give a card `base_url: server.url`, and the key `server.key`
        server.script(                             # a queue, used first
            Use(("search", {"q": "x"}), thinking="I should look."),
            Fail(529, retry_after=0),
            Say("Found it.", chunks=5),
        )
        server.respond = lambda request: Say(request.last_text.upper())    # then this; by default Say("OK")
        ...
        assert server.requests[-1].tool_results == ["..."]
        assert server.bill == cost                 # nano-dollars

Replies (replies.py): Say, Use, Refuse, Pause, Cut, Overload, Hang, Fail, SpendLimit, Raw, BadGateway; a bare string is
a Say. Each works on every API, streamed or not. `words(600)` is text of exactly 600 tokens. The request's output limit,
or else the model's, cuts any reply, thinking included.

Base URLs for the SDKs: `url`, `openai_url`, `bedrock_url`, `mantle_url`, `vertex_url` and `foundry_url`. `key` is the
key or token for all of them. Models and prices are in billing.py; a cloud's ids are in clouds.py.

`respond` runs on the server's loop and must not block: stall a reply with `hold=threading.Event()` or `delay=`. What it
raises is raised again by `reset()` and on leaving the `with`.

`requests` has each accepted call (request.py) in order of arrival, `counts` the calls to count tokens, `rejected` the
reason for each request that broke a rule, and `strays` the unknown paths asked for. `wait_for(n)` blocks until n calls
have come, and a request's `done` is an event. `active` and `peak` count open calls. A cut or abandoned call is billed
for its prompt and for the output produced so far. Server-side tools are accepted, and neither run nor billed.

Settings, which `reset()` undoes:

    us_only = True                 an Anthropic workspace that pays 1.1 times
    service_tier = "priority"      an OpenAI project's tier, for requests that name none
    alternating = False            Messages takes neighbours of one role, as the real API does
    reports_usage = False          no answer has `usage`; all are billed
    deployments = {"a": MODEL}     Foundry's names, besides the models' own
    remembers = False              no request or response is kept, so there is no bill; for benchmarks
"""

from tests.support.model_server.replies import (
    BadGateway,
    Cut,
    Fail,
    Hang,
    Overload,
    Pause,
    Raw,
    Refuse,
    Say,
    SpendLimit,
    Use,
)
from tests.support.model_server.request import Request
from tests.support.model_server.server import ModelServer
from tests.support.model_server.tokenizer import tokens, words

__all__ = [
    "BadGateway",
    "Cut",
    "Fail",
    "Hang",
    "ModelServer",
    "Overload",
    "Pause",
    "Raw",
    "Refuse",
    "Request",
    "Say",
    "SpendLimit",
    "Use",
    "tokens",
    "words",
]
