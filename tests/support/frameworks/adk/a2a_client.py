"""Asks the agent at a URL through ADK's `RemoteA2aAgent`, and prints the texts that ADK keeps in its session."""

import asyncio
import json
import os
import sys

import httpx
from a2a.client import ClientConfig, ClientFactory
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner
from google.genai import types


async def main(url, question):
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['TOKEN']}"}, timeout=60) as http:
        factory = ClientFactory(ClientConfig(streaming=True, httpx_client=http))
        agent = RemoteA2aAgent("far", f"{url}.well-known/agent-card.json", a2a_client_factory=factory)
        runner = InMemoryRunner(agent, app_name="test")
        session = await runner.session_service.create_session(app_name="test", user_id="u")
        message = types.Content(role="user", parts=[types.Part(text=question)])
        events = [event async for event in runner.run_async(user_id="u", session_id=session.id, new_message=message)]
        session = await runner.session_service.get_session(app_name="test", user_id="u", session_id=session.id)
    kept = [part for event in session.events[1:] if event.content for part in event.content.parts]
    partial = sum(bool(event.partial) for event in events)
    print(json.dumps({"kept": [part.text for part in kept if not part.thought], "partial": partial}))


asyncio.run(main(*sys.argv[1:]))
