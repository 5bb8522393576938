import asyncio
import json
import os
import sys

import httpx
from fasta2a.client import A2AClient


async def main(base):
    async with httpx.AsyncClient(headers={"Authorization": os.environ["AUTHORIZATION"]}, timeout=60) as http:
        client = A2AClient(f"{base}/a2a/echo", http)
        parts = [
            {"type": "text", "text": "héllo"},
            {"type": "data", "data": {"n": 42}},
            {"type": "file", "file": {"data": "AAE=", "mime_type": "application/octet-stream"}},
        ]
        sent = await client.send_task({"role": "user", "parts": parts})
        task = (await client.get_task(sent["result"]["id"]))["result"]
        text, data, file = task["artifacts"][0]["parts"]
        return {
            "echo": [text["text"], data["data"], file["file"]["data"]],
            "missing": (await client.get_task("none"))["error"]["code"],
        }


print(json.dumps(asyncio.run(main(sys.argv[1]))))
