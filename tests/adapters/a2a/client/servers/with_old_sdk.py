"""An agent on a2a-sdk 0.2 or 0.3. Its arguments are a listening socket's descriptor, and `streaming` or `polled`."""

import socket
import sys
from collections import defaultdict

import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.apps import A2AStarletteApplication
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, TaskState, TextPart
from a2a.utils import new_task
from orders import carry_out

said = defaultdict(list)


class Obedient(AgentExecutor):
    async def execute(self, context, event_queue):
        texts = said[context.task_id]
        texts.append(context.get_user_input())
        if context.current_task is None:
            await event_queue.enqueue_event(new_task(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        async for action, *details in carry_out(texts[0], texts[1:]):
            parts = [Part(TextPart(text=details[0]))] if details and details[0] else None
            if action == "echo":
                await updater.add_artifact(context.message.parts)
            elif action == "chunk":
                await updater.add_artifact(parts, "a", append=details[1], last_chunk=details[2])
            else:
                state = TaskState("working" if action == "progress" else action)
                await updater.update_status(state, parts and updater.new_agent_message(parts), action != "progress")

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


listener = socket.socket(fileno=int(sys.argv[1]))
card = {
    "name": "Obedient",
    "description": "Does as it is told.",
    "url": f"http://127.0.0.1:{listener.getsockname()[1]}/",
    "version": "1",
    "capabilities": {"streaming": sys.argv[2] == "streaming"},
    "defaultInputModes": ["text"],
    "defaultOutputModes": ["text"],
    "skills": [],
}
handler = DefaultRequestHandler(Obedient(), InMemoryTaskStore())
app = A2AStarletteApplication(AgentCard.model_validate(card), handler).build()
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
