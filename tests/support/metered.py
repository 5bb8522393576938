"""An outside agent on the A2A SDK that calls models with the vendors' own SDKs, and knows nothing of the gateway.

with MeteredAgent() as agent, metered(tmp_path, model, agent) as server:
    task = server.client.send("far", plan(api="chat", calls=3), wait=True)

Its message is a plan (see `plan`). It streams each model's answer as a chunk of one artifact.
"""

import asyncio
import itertools
import json
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import anthropic
import httpx2
import openai
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.tasks import TaskUpdater

from isthmus.gateway.money import from_usd
from tests.support.homes import Server, isthmus, write_home
from tests.support.remotes import Remote
from tests.support.replicas import Client
from tests.support.sdk_remote import sdk_remote

APIS = ("messages", "chat", "responses")
MODELS = {"messages": "claude-sonnet-5-6", "chat": "gpt-4.1", "responses": "gpt-5-mini"}
API_ERRORS = (anthropic.APIError, openai.APIError)
CARD = "far"


def plan(**keys):
    """`api`, `stream`, `max_tokens` and `say` shape each call. It makes `calls` rounds (null: for ever) of `parallel`.

    `on_error` is `fail`, `apologise` or `go on`. With `ask` it then asks, and unless that is `only`, does it all again.
    With `at_end` it replies only when it has finished, with a message and no task. `wait` only keeps its task working.
    A `deaf` agent takes a cancel and works on, for so many seconds.
    """
    return json.dumps(keys)


def sdk(api, url, key, *, http=None, **options):
    if api == "messages":
        return anthropic.AsyncAnthropic(base_url=url, api_key=key, http_client=http, **options)
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=key, http_client=http, **options)


async def ask(client, api, text="Hello", *, stream=False, max_tokens=None, **more):
    """The text of one answer."""
    more = {"model": MODELS[api], **more}
    messages = more.pop("messages", [{"role": "user", "content": text}])
    if api == "messages":
        request = {"messages": messages, "max_tokens": max_tokens or 1000, **more}
        if not stream:
            return "".join(block.text for block in (await client.messages.create(**request, timeout=90)).content)
        async with client.messages.stream(**request) as events:
            return "".join([piece async for piece in events.text_stream])
    if api == "chat":
        limit = {"max_completion_tokens": max_tokens} if max_tokens else {}
        answer = await client.chat.completions.create(messages=messages, stream=stream, **limit, **more)
        if not stream:
            return answer.choices[0].message.content
        return "".join([chunk.choices[0].delta.content or "" async for chunk in answer])
    limit = {"max_output_tokens": max_tokens} if max_tokens else {}
    answer = await client.responses.create(input=messages, stream=stream, **limit, **more)
    if not stream:
        return answer.output_text
    return "".join([event.delta async for event in answer if event.type == "response.output_text.delta"])


class _Executor(AgentExecutor):
    def __init__(self, agent):
        self._agent = agent
        self._plans = {}
        self._strays = set()

    async def execute(self, context, event_queue):
        resumed = context.task_id in self._plans
        wanted = self._plans[context.task_id] = self._plans.get(context.task_id) or json.loads(context.get_user_input())
        baggage = context.call_context.state["headers"].get("baggage")
        headers = {"baggage": f"other=1, {baggage};source=test"} if baggage else {}
        if wanted.get("at_end"):
            said = await self._work(wanted, headers, None)
            return await event_queue.enqueue_event(new_text_message(said, context_id=context.context_id))
        if not resumed:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.start_work()
        if wanted.get("wait"):
            await asyncio.Event().wait()
        if resumed and wanted["ask"] == "only":
            wanted = {**wanted, "calls": 0}
        try:
            said = await self._work(wanted, headers, updater)
        except API_ERRORS as error:
            return await updater.failed(updater.new_agent_message([new_text_part(str(error))]))
        except asyncio.CancelledError:
            if seconds := wanted.get("deaf"):
                self._strays.add(asyncio.create_task(self._work_on(wanted, headers, seconds)))
            raise
        if wanted.get("ask") and not resumed:
            return await updater.requires_input(updater.new_agent_message([new_text_part("Again?")]))
        return await updater.complete(updater.new_agent_message([new_text_part(said)]))

    async def cancel(self, context, event_queue):
        self._agent.tally.canceled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _work_on(self, wanted, headers, seconds):
        working = asyncio.create_task(self._work({**wanted, "on_error": "go on"}, headers, None))
        await asyncio.sleep(seconds)
        working.cancel()

    async def _work(self, wanted, headers, updater):
        agent, api, calls = self._agent, wanted.get("api", "messages"), wanted.get("calls", 1)
        options = {"stream": wanted.get("stream", False), "max_tokens": wanted.get("max_tokens")}
        tally, work = agent.tally, object()
        tally.active.add(work)
        tally.peak = max(tally.peak, len(tally.active))
        try:
            for number in itertools.count() if calls is None else range(calls):
                if agent.tally is not tally:  # Its test is over.
                    break
                asked = [
                    ask(agent.client(api), api, wanted.get("say", "Hello"), extra_headers=headers, **options)
                    for _ in range(wanted.get("parallel", 1))
                ]
                answers = await asyncio.gather(*asked, return_exceptions=True)
                errors = [each for each in answers if isinstance(each, BaseException)]
                tally.errors += errors
                if errors and wanted.get("on_error") == "apologise":
                    return "Sorry, all is well."
                if errors and wanted.get("on_error") != "go on":
                    raise errors[0]
                if errors:
                    await asyncio.sleep(0.05)
                elif updater:
                    await updater.add_artifact([new_text_part(f"{answers[0]} ")], "answer", append=number > 0)
        finally:
            tally.active.discard(work)
        return "Done."


class MeteredAgent(Remote):
    """Its calls go to each of `gateways` in turn, with `key`."""

    def __init__(self, streaming=True):
        super().__init__(app=object())
        self.app = sdk_remote(self.url, "1.0", streaming, _Executor(self))
        self.gateways, self.key, self.retries = [], None, 2
        self._turns = itertools.count()
        self.client_for = cache(self._client)

    def reset(self):
        super().reset()
        self.tally = SimpleNamespace(errors=[], canceled=[], active=set(), peak=0)

    def client(self, api):
        return self.client_for(api, self.gateways[next(self._turns) % len(self.gateways)], self.key, self.retries)

    def _client(self, api, url, key, retries):
        # No connection is kept, so there is none to close.
        http = httpx2.AsyncClient(trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0), verify=False)
        return sdk(api, url, key, http=http, max_retries=retries, timeout=120)


def provider_variables(model):
    return {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": model.key,
        "OPENAI_BASE_URL": model.openai_url,
        "OPENAI_API_KEY": model.key,
    }


def agent_key(home, card=CARD):
    made = isthmus(home, "token", "create", f"{card}-agent", "--as-agent", card)
    assert made.returncode == 0, made.stderr
    return made.stdout.strip()


@contextmanager
def metered(path, model, agent, mode="tagged", policies=(), settings=None, cards=(), env=()):
    """A server with the agent as the card `far`, and its `client`."""
    home = write_home(path, {CARD: agent.card(metered=mode), **dict(cards)}, policies, settings)
    agent.key = agent_key(home)
    with Server(home, env=provider_variables(model) | dict(env)) as server:
        agent.gateways, server.client = [server.url], Client(server.url, server.headers())
        yield server


def cap(usd, **more):
    return {"default": {"run": {"max_cost_usd": usd, **more}}}


def usage(task):
    return task["metadata"]["usage"]


def cost(task):
    return from_usd(usage(task)["cost_usd"])


def ending(task):
    return task["status"]["state"], task["metadata"].get("stop_reason")


def bill_for(model, tag):
    """What the model server billed for the calls whose prompt was `tag`."""
    return sum(request.billed for request in list(model.requests) if request.last_text == tag)
