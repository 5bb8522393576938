"""An agent on the installed A2A SDK: 1.0 over JSON-RPC or HTTP+JSON, or 0.3 through the SDK's layer for it."""

from collections import defaultdict

from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, TaskState
from starlette.applications import Starlette

from tests.support.orders import carry_out, order_in


class Obedient(AgentExecutor):
    def __init__(self):
        self._said = defaultdict(list)

    async def execute(self, context, event_queue):
        said = self._said[context.task_id]
        said.append(context.get_user_input())
        if order_in(said[0])[0] == "message":
            return await event_queue.enqueue_event(new_text_message("Forty-two.", context_id=context.context_id))
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        async for action, *details in carry_out(said[0], said[1:]):
            if action == "echo":
                await updater.add_artifact(list(context.message.parts))
            elif action == "chunk":
                await updater.add_artifact([new_text_part(details[0])], "a", append=details[1], last_chunk=details[2])
            else:
                name = "WORKING" if action == "progress" else action.upper().replace("-", "_")
                message = details[0] and updater.new_agent_message([new_text_part(details[0])])
                await updater.update_status(TaskState.Value(f"TASK_STATE_{name}"), message)
        return None

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def sdk_remote(url, protocol_version, streaming, executor=None):
    rest = protocol_version == "1.0-rest"
    interface = AgentInterface(
        url=f"{url}/agent", protocol_binding="HTTP+JSON" if rest else "JSONRPC", protocol_version=protocol_version[:3]
    )
    card = AgentCard(
        name="Obedient Agent",
        description="Does as it is told.",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=streaming),
        skills=[AgentSkill(id="obey", name="Obey", description="Carries out an order.", tags=["test"])],
    )
    handler = DefaultRequestHandler(executor or Obedient(), InMemoryTaskStore(), card)
    if rest:
        routes = create_rest_routes(handler, path_prefix="/agent")
    else:
        routes = create_jsonrpc_routes(handler, "/agent", enable_v0_3_compat=protocol_version == "0.3")
    return Starlette(routes=[*create_agent_card_routes(card), *routes])
