"""Google's ADK. Its state is the session and the artifacts, and it asks by a function call that has no response."""

import json
from collections import Counter
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.artifacts import InMemoryArtifactService
from google.adk.events import Event
from google.adk.memory import InMemoryMemoryService
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.genai import types

from .content import File
from .failures import AgentError, Failure
from .questions import Answer, Question, approval, free_form
from .turn import Done, Paused, Turn

_CONFIRMATION = "adk_request_confirmation"
_INPUT = "adk_request_input"
_CREDENTIAL = "adk_request_credential"
_STOCK_HINT = "Please approve or reject the tool call"
_REFUSAL = "isthmus_refusal"


class Adapter:
    """Runs an ADK agent, workflow or `App`, with services that hold one context for one turn."""

    def __init__(self, agent: Any) -> None:
        if isinstance(agent, App):
            subject = {"app": agent}
        else:
            subject = {"agent" if isinstance(agent, BaseAgent) else "node": agent, "app_name": agent.name}
        self._runner = Runner(**subject, session_service=InMemorySessionService())
        self._runner.plugin_manager.register_plugin(_Refusals(name="isthmus_refusals"))
        self.description: str | None = self._runner.agent.description

    async def run(self, turn: Turn) -> Done | Paused:
        context = _Context(self._runner, turn)
        await context.open()
        parts = [_response(answer) for answer in turn.answers] or [_part(item) for item in turn.content]
        stream = self._runner.run_async(
            user_id=turn.caller,
            session_id=turn.context_id,
            new_message=types.Content(role="user", parts=parts),
            run_config=RunConfig(streaming_mode=StreamingMode.SSE),
        )
        events = _Events(turn, self._runner.agent)
        async with aclosing(stream):
            async for event in stream:
                events.report(event)
                for name, version in event.actions.artifact_delta.items():
                    await context.give(name, version)
        return events.outcome(await context.save())


class _Refusals(BasePlugin):  # type: ignore[misc]
    """Keeps a refused tool from running, and tells the model why. ADK itself passes on none of the caller's words."""

    async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> dict[str, str] | None:
        confirmation = tool_context.tool_confirmation
        if confirmation is None or confirmation.confirmed:
            return None
        return {"error": confirmation.payload[_REFUSAL]}


class _Context:
    """The session and artifacts of one turn."""

    def __init__(self, runner: Any, turn: Turn) -> None:
        self._turn = turn
        self._root = runner.agent
        self._sessions = runner.session_service = InMemorySessionService()
        self._artifacts = runner.artifact_service = InMemoryArtifactService()
        runner.memory_service = InMemoryMemoryService()
        self._where = {"app_name": runner.app_name, "user_id": turn.caller, "session_id": turn.context_id}

    async def open(self) -> None:
        app, user, session_id = self._where.values()
        session = await self._turn.restore(self._load) or Session(id="", app_name="", user_id="", events=self._seed())
        session.app_name, session.user_id, session.id = app, user, session_id
        # Appending the events one by one would copy each and compare it with all before it.
        self._sessions.sessions[app] = {user: {session_id: session}}

    async def save(self) -> dict[str, Any]:
        session = await self._sessions.get_session(**self._where)
        artifacts = {}
        for name in await self._artifacts.list_artifact_keys(**self._where):
            artifact = await self._artifacts.load_artifact(**self._where, filename=name)
            if artifact is not None:
                artifacts[name] = artifact.model_dump_json(exclude_none=True)
        return {"session": session.model_dump_json(exclude_none=True), "artifacts": artifacts}

    async def give(self, name: str, version: int) -> None:
        artifact = await self._artifacts.load_artifact(**self._where, filename=name, version=version)
        if artifact is None:
            return
        name = name.removeprefix("user:")
        if artifact.inline_data:
            self._turn.give(_file(artifact.inline_data, name))
        elif artifact.text is not None:
            self._turn.give(File(name, "text/plain", artifact.text.encode()))

    async def _load(self, saved: dict[str, Any]) -> Any:
        session = Session.model_validate_json(saved["session"])
        for name, text in saved["artifacts"].items():
            artifact = types.Part.model_validate_json(text)
            await self._artifacts.save_artifact(**self._where, filename=name, artifact=artifact)
        return session

    def _seed(self) -> list[Any]:
        events = []
        for said in self._turn.history:
            author, role = ("user", "user") if said["role"] == "user" else (self._root.name, "model")
            content = types.Content(role=role, parts=[types.Part(text=said["text"])])
            events.append(Event(invocation_id="history", author=author, content=content))
        return events


class _Events:
    """Reports the events of one run, and keeps what decides its outcome."""

    def __init__(self, turn: Turn, root: Any) -> None:
        self._turn = turn
        self._root = root
        self._finished: Counter[tuple[str, str | None]] = Counter()
        self._streamed: set[tuple[str, str | None]] = set()
        self._waiting: dict[str, Any] = {}
        self._answer: tuple[str, Any] = ("", None)
        self._error: str | None = None

    def report(self, event: Any) -> None:
        parts = [part for part in (event.content and event.content.parts) or [] if not part.thought]
        text = "".join(part.text or "" for part in parts) if event.author != "user" else ""
        self._stream(event, text)
        if event.partial:
            return
        for part in parts:
            self._report_part(part, event.long_running_tool_ids or set())
        if text or event.output is not None:
            self._answer = self._read_answer(event, text)
        if parts or event.output is not None:
            self._error = None
        elif event.error_code or event.error_message:
            self._error = event.error_message or event.error_code

    def outcome(self, saved: Any) -> Done | Paused:
        if self._error:
            raise AgentError(f"The agent stopped with an error: {self._error}")
        if self._waiting:
            return Paused(saved, [_question(call) for call in self._waiting.values()])
        return Done(saved, *self._answer)

    def _stream(self, event: Any, text: str) -> None:
        """The whole text of a message comes again after its chunks."""
        if not text:
            return
        speaker = (event.author, event.branch)
        if event.partial or speaker not in self._streamed:
            self._turn.say(text, (speaker, self._finished[speaker]))
        if event.partial:
            self._streamed.add(speaker)
        else:
            self._streamed.discard(speaker)
            self._finished[speaker] += 1

    def _report_part(self, part: Any, long_running: set[str]) -> None:
        call = part.function_call
        if call and call.id in long_running:
            self._waiting[call.id] = call
        if call and call.name not in (_CONFIRMATION, _INPUT, _CREDENTIAL, "set_model_response"):
            self._turn.calling(call.name)
        if part.function_response:
            self._waiting.pop(part.function_response.id, None)
        if part.inline_data:
            self._turn.give(_file(part.inline_data, part.inline_data.display_name))

    def _read_answer(self, event: Any, text: str) -> tuple[str, Any]:
        if event.output is not None:
            return (event.output, None) if isinstance(event.output, str) else (text, event.output)
        author = self._root.find_agent(event.author) if isinstance(self._root, BaseAgent) else None
        if getattr(author, "output_schema", None) is None:
            return text, None
        try:
            return text, json.loads(text.strip().removeprefix("```json").strip("`"))
        except ValueError:
            return text, None


def _file(blob: Any, name: str | None) -> File:
    return File(name, blob.mime_type or "application/octet-stream", blob.data or b"")


def _part(item: str | File) -> Any:
    if isinstance(item, str):
        return types.Part(text=item)
    return types.Part(inline_data=types.Blob(data=item.content, mime_type=item.media_type, display_name=item.name))


def _question(call: Any) -> Question:
    key = {"id": call.id, "name": call.name}
    arguments = call.args or {}
    if call.name == _CREDENTIAL:
        raise Failure("A tool asked the user to sign in, which a hosted agent cannot do. Give it a credential instead.")
    if call.name == _CONFIRMATION:
        original, confirmation = arguments["originalFunctionCall"], arguments.get("toolConfirmation", {})
        hint = confirmation.get("hint", "")
        reason = None if hint.startswith(_STOCK_HINT) else hint
        key["payload"] = confirmation.get("payload")
        return approval(key, original["name"], original.get("args", {}), reason)
    if call.name == _INPUT:
        shown = {name: value for name, value in arguments.items() if value is not None and name != "interruptId"}
        return free_form(key, shown["message"] if list(shown) == ["message"] else shown or None)
    return free_form(key, {"question": f"What is the result of {call.name}?", **arguments})


def _response(answer: Answer) -> Any:
    if answer.key["name"] != _CONFIRMATION:
        response = answer.value if isinstance(answer.value, dict) else {"result": answer.value}
    elif answer.approved:
        response = {"confirmed": True, "payload": answer.key["payload"] if answer.data is None else answer.data}
    else:
        response = {"confirmed": False, "payload": {_REFUSAL: answer.refusal}}
    call = types.FunctionResponse(id=answer.key["id"], name=answer.key["name"], response=response)
    return types.Part(function_response=call)
