import json
import os
import sys

from python_a2a import A2AClient


def connect(agent):
    return A2AClient(f"{sys.argv[1]}/a2a/{agent}", {"Authorization": os.environ["AUTHORIZATION"]}, timeout=60)


echo, asker = connect("echo"), connect("asker")
# The second call is in another format, which the client takes up on seeing the first answer.
answers = [echo.ask("héllo"), echo.ask("again")]
task = asker._send_task(asker._create_task("Hi"))
states = [each.status.state.value for each in (task, asker.get_task(task.id), asker.cancel_task(task.id))]
print(json.dumps({"card": echo.agent_card.name, "answers": answers, "states": states}))
