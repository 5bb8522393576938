"""Runs the shop once, streamed, with nothing of Isthmus."""

from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop import agent

runner = InMemoryRunner(agent, app_name="shop")


async def native(text):
    session = await runner.session_service.create_session(app_name="shop", user_id="ivy")
    message = types.Content(role="user", parts=[types.Part(text=text)])
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    events = runner.run_async(user_id="ivy", session_id=session.id, new_message=message, run_config=config)
    return [event async for event in events][-1].content.parts[0].text
