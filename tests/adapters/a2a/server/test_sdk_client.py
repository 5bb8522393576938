"""The current A2A SDK's client, over both of its HTTP bindings."""

import uuid

import httpx2
import pytest
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as pb
from a2a.utils.errors import InvalidParamsError, TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.support.core import until

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
async def connect(request, server):
    async with httpx2.AsyncClient(headers=server.headers(), timeout=60) as http:

        async def connect(path, **options):
            config = ClientConfig(httpx_client=http, supported_protocol_bindings=[request.param], **options)
            return await create_client(server.url + path, config)

        yield connect


async def send(client, *parts, **ids):
    message = {"role": "ROLE_USER", "messageId": str(uuid.uuid4()), "parts": list(parts), **ids}
    return [event async for event in client.send_message(ParseDict({"message": message}, pb.SendMessageRequest()))]


@pytest.mark.parametrize("path", ["/a2a/echo", ""])
async def test_parts_are_sent_read_and_listed(connect, path):
    client = await connect(path, streaming=False)
    parts = [{"text": "héllo"}, {"data": {"n": 42}}, {"raw": "+/8A", "filename": "a.bin", "mediaType": "a/b"}]
    [sent] = await send(client, *parts)
    assert MessageToDict(sent.task.artifacts[0])["parts"] == parts
    assert await client.get_task(pb.GetTaskRequest(id=sent.task.id)) == sent.task
    page = await client.list_tasks(pb.ListTasksRequest(context_id=sent.task.context_id, include_artifacts=True))
    assert list(page.tasks) == [sent.task]


async def test_a_question_is_streamed_and_answered(connect):
    client = await connect("/a2a/asker")
    first, *_, last = await send(client, {"text": "Hi"})
    assert last.status_update.status.state == pb.TASK_STATE_INPUT_REQUIRED
    subscription = client.subscribe(pb.SubscribeToTaskRequest(id=first.task.id))
    assert (await anext(subscription)).task.status.message.parts[0].text == "What is your name?"
    await send(client, {"text": "Ada"}, taskId=first.task.id)
    *_, answer, end = [event async for event in subscription]
    assert answer.artifact_update.artifact.parts[0].text == "Hello, Ada."
    assert end.status_update.status.state == pb.TASK_STATE_COMPLETED


async def test_cancel_and_each_refusal(connect, tmp_path):
    client = await connect("/a2a/waiter", streaming=False, polling=True)
    [sent] = await send(client, {"text": str(tmp_path / "never")})
    cancel = pb.CancelTaskRequest(id=sent.task.id)
    assert (await client.cancel_task(cancel)).status.state == pb.TASK_STATE_CANCELED
    with pytest.raises(TaskNotCancelableError):
        await client.cancel_task(cancel)
    with pytest.raises(UnsupportedOperationError):
        await send(client, {"text": "More"}, taskId=sent.task.id)
    with pytest.raises(TaskNotFoundError):
        await client.get_task(pb.GetTaskRequest(id="none"))
    with pytest.raises(InvalidParamsError):
        await client.list_tasks(pb.ListTasksRequest(page_size=1000))
    with pytest.raises(TaskNotFoundError):
        await send(await connect("/a2a/waiter"), {"text": "Hi"}, taskId="none")


async def test_webhooks_are_set_read_posted_to_and_deleted(connect, receiver):
    client, hook = await connect("/a2a/asker", streaming=False), receiver.hook()
    [sent] = await send(client, {"text": "Hi"})
    task_id = sent.task.id
    made = await client.create_task_push_notification_config(
        pb.TaskPushNotificationConfig(task_id=task_id, url=hook.url)
    )
    which, every = {"task_id": task_id, "id": made.id}, pb.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    assert await client.get_task_push_notification_config(pb.GetTaskPushNotificationConfigRequest(**which)) == made
    assert list((await client.list_task_push_notification_configs(every)).configs) == [made]
    [post] = await until(lambda: hook.posts)
    assert ParseDict(post.body, pb.StreamResponse()).task.status == sent.task.status
    await client.delete_task_push_notification_config(pb.DeleteTaskPushNotificationConfigRequest(**which))
    assert not (await client.list_task_push_notification_configs(every)).configs


async def test_the_extended_card_of_the_root_adds_private_agents(connect):
    card = await (await connect("")).get_extended_agent_card(pb.GetExtendedAgentCardRequest())
    assert {"echo", "asker", "hidden"} & {skill.id for skill in card.skills} == {"echo", "asker"}
