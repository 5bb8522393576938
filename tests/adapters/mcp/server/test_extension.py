"""The tasks extension. The Python client has none, so these are its requests as the specification writes them."""

from pathlib import Path

from tests.support.homes import eventually, isthmus
from tests.support.mcp_agents import FORM
from tests.support.mcp_clients import modern_request, post, reply_in

POLLS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
ASKS = POLLS | {"elicitation": {}}


def ask(server, method, capabilities=ASKS, caller="alice", **params):
    reply = reply_in(post(server, *modern_request(method, params, capabilities), caller=caller))
    return reply.get("result") or reply["error"]


def start(server, tool, message, capabilities=ASKS):
    return ask(server, "tools/call", capabilities, name=tool, arguments={"message": str(message)})


def polled(server, task_id, capabilities=ASKS):
    def stopped():
        task = ask(server, "tasks/get", capabilities, taskId=task_id)
        return task["status"] != "working" and task

    return eventually(stopped)


def test_slow_work_becomes_a_task_under_the_id_that_every_protocol_uses(server, tmp_path):
    task = start(server, "waiter", tmp_path / "gate")
    assert (task["resultType"], task["status"]) == ("task", "working")
    eventually(lambda: ask(server, "tasks/get", taskId=task["taskId"]).get("statusMessage") == "waiting")
    (tmp_path / "gate").touch()
    done = polled(server, task["taskId"])
    assert done["status"] == "completed"
    assert done["result"]["structuredContent"]["task_id"] == task["taskId"]
    assert done["result"]["structuredContent"]["stop_reason"] == "done"
    assert done["result"]["structuredContent"]["data"] is None


def test_cancel_reaches_the_agent_and_may_be_repeated(server, tmp_path):
    task_id = start(server, "waiter", tmp_path / "gate")["taskId"]
    eventually(Path(tmp_path / "gate.started").exists)
    for _ in range(2):
        assert ask(server, "tasks/cancel", taskId=task_id)["resultType"] == "complete"
    assert ask(server, "tasks/get", taskId=task_id)["status"] == "cancelled"
    eventually(Path(tmp_path / "gate.canceled").exists)


def respond(server, task, **response):
    [key] = task["inputRequests"]
    assert (
        ask(server, "tasks/update", taskId=task["taskId"], inputResponses={key: response})["resultType"] == "complete"
    )


def test_questions_are_input_requests_and_a_stale_response_is_ignored(server):
    first = polled(server, start(server, "interviewer", "at once")["taskId"])
    respond(server, first, action="accept", content={"answer": "Ada"})
    second = polled(server, first["taskId"])
    [request] = second["inputRequests"].values()
    assert request["params"]["requestedSchema"] == FORM
    respond(server, first, action="accept", content={"seats": 99})
    respond(server, second, action="accept", content={"seats": 2})
    assert polled(server, first["taskId"])["result"]["structuredContent"]["text"] == "Ada books 2."


def test_declining_a_question_cancels_the_task(server):
    task = polled(server, start(server, "asker", "hi")["taskId"])
    respond(server, task, action="decline")
    assert polled(server, task["taskId"])["status"] == "cancelled"


def test_a_client_without_forms_gets_the_question_as_the_result(server, tmp_path):
    task_id = start(server, "interviewer", tmp_path / "gate", POLLS)["taskId"]
    (tmp_path / "gate").touch()
    shown = polled(server, task_id, POLLS)["result"]["structuredContent"]
    assert (shown["state"], shown["text"]) == ("input-required", "What is your name?")


def task_id_of(result):
    return result.get("taskId") or result["structuredContent"]["task_id"]


def test_a_failed_agent_is_a_completed_task_with_an_error_result(server):
    task = polled(server, task_id_of(start(server, "half_done", "go")))
    assert (task["status"], task["result"]["isError"]) == ("completed", True)


def test_an_approval_cannot_be_given_through_an_update(server):
    task_id = task_id_of(start(server, "guarded", "wire it"))
    task = eventually(lambda: "statusMessage" in (got := ask(server, "tasks/get", taskId=task_id)) and got)
    assert task["status"] == "working"
    responses = {f"question-{number}": {"action": "accept", "content": {"answer": "yes"}} for number in range(4)}
    ask(server, "tasks/update", taskId=task_id, inputResponses=responses)
    shown = ask(server, "tools/call", name="task_read", arguments={"task_id": task_id})["structuredContent"]
    assert shown["approval_id"] in task["statusMessage"]
    assert isthmus(server.home, "approvals", "approve", shown["approval_id"]).returncode == 0
    assert polled(server, task_id)["result"]["structuredContent"]["text"] == "wire it"


def test_the_methods_need_the_extension_and_the_tasks_own_caller(server):
    task_id = task_id_of(start(server, "asker", "hi"))
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        assert ask(server, method, {}, taskId=task_id)["code"] == -32021
        assert ask(server, method, caller="bob", taskId=task_id)["code"] == -32602
    assert ask(server, "tasks/get")["message"] == '"taskId" is missing or not valid in tasks/get.'
