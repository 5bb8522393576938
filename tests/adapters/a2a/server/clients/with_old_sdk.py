"""For a2a-sdk 0.2 and 0.3, through the client class that both have."""

import asyncio
import json
import os
import sys
import uuid

import httpx
from a2a import types
from a2a.client import A2ACardResolver, A2AClient, A2AClientError

PARTS = [{"text": "héllo"}, {"data": {"n": 42}}, {"file": {"bytes": "AAE="}}]


def message(*parts, **ids):
    return {"message": {"role": "user", "messageId": str(uuid.uuid4()), "parts": list(parts), **ids}}


def plain(response):
    body = response.model_dump(mode="json", by_alias=True, exclude_none=True)
    return body.get("result", body)


async def main(base, webhook):
    async with httpx.AsyncClient(headers={"Authorization": os.environ["AUTHORIZATION"]}, timeout=60) as http:

        async def connect(agent):
            return A2AClient(http, await A2ACardResolver(http, f"{base}/a2a/{agent}").get_agent_card())

        async def call(method, request, params):
            return plain(await method(request(id="1", params=params)))

        echo, asker = await connect("echo"), await connect("asker")
        sent = await call(echo.send_message, types.SendMessageRequest, message(*PARTS))
        task = await call(echo.get_task, types.GetTaskRequest, {"id": sent["id"]})
        text, data, file = task["artifacts"][0]["parts"]

        request = types.SendStreamingMessageRequest(id="1", params=message({"text": "Hi"}))
        first, *_, last = [plain(event) async for event in asker.send_message_streaming(request)]
        config = {"taskId": first["id"], "pushNotificationConfig": {"url": webhook}}
        await call(asker.set_task_callback, types.SetTaskPushNotificationConfigRequest, config)
        done = await call(asker.send_message, types.SendMessageRequest, message({"text": "Ada"}, taskId=first["id"]))

        other = await call(asker.send_message, types.SendMessageRequest, message({"text": "Hi"}))
        canceled = await call(asker.cancel_task, types.CancelTaskRequest, {"id": other["id"]})
        request = types.SendStreamingMessageRequest(id="1", params=message({"text": "Hi"}, taskId="none"))
        try:
            [event] = [plain(event) async for event in asker.send_message_streaming(request)]
            missing = event["error"]["message"]
        except A2AClientError as error:  # 0.3 raises what 0.2 returns.
            missing = error.error.message
        return {
            "echo": [text["text"], data["data"], file["file"]["bytes"]],
            "question": last["status"]["message"]["parts"][0]["text"],
            "answer": done["artifacts"][0]["parts"][0]["text"],
            "canceled": canceled["status"]["state"] == "canceled",
            "missing": missing,
        }


print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
