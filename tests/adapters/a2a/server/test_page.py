import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.homes import Server
from tests.support.outside import program
from tests.test_docs import blocks, home_with_files_of

PAGE = Path(__file__).parents[4] / "docs" / "a2a.md"
FIRST, ASK, ANSWER, GO_ON, GET_AND_CANCEL, STREAM, OLDEST, PLAIN = blocks(PAGE, "sh")
FUNCTION, SEND = re.split(r"(?<=\n}\n)", FIRST)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    program("curl")
    with Server(home_with_files_of(PAGE, tmp_path_factory.mktemp("page"))) as server:

        def run(command, **variables):
            env = {**os.environ, "URL": server.url, "TOKEN": server.token(), **variables}
            script = [program("sh"), "-ec", FUNCTION + command]
            return subprocess.run(script, env=env, capture_output=True, text=True, timeout=90, check=True).stdout

        yield run


@pytest.mark.parametrize("command", [SEND, OLDEST, PLAIN], ids=["1.0", "0.1", "plain"])
def test_each_versions_request_gets_its_review(shell, command):
    assert "95/100" in shell(command)


def test_a_task_is_answered_and_the_next_in_its_context_is_read_and_canceled(shell):
    asked = json.loads(shell(ASK))["result"]["task"]
    assert asked["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert asked["status"]["message"]["parts"] == [{"text": "What is your name?"}]

    answered = json.loads(shell(ANSWER, TASK=asked["id"]))["result"]["task"]
    assert (answered["id"], answered["status"]["state"]) == (asked["id"], "TASK_STATE_COMPLETED")
    assert answered["artifacts"][0]["parts"] == [{"text": "Hello, Alice."}]

    second = json.loads(shell(GO_ON, CONTEXT=asked["contextId"]))["result"]["task"]
    assert second["id"] != asked["id"]
    assert second["contextId"] == asked["contextId"]
    read, canceled = (json.loads(shell(line, TASK=second["id"]))["result"] for line in GET_AND_CANCEL.splitlines())
    assert "history" not in second | read
    assert (read["id"], canceled["status"]["state"]) == (second["id"], "TASK_STATE_CANCELED")


def within(shown, real):
    if isinstance(shown, dict):
        return all(key in real and within(value, real[key]) for key, value in shown.items())
    return shown in ("...", real)


def test_the_stream_has_the_events_that_the_page_shows(shell):
    [sample] = blocks(PAGE, "text")
    shown, real = (
        [json.loads(event) for event in re.findall(r"^data: (.*)", text, re.MULTILINE)]
        for text in (sample.replace("[...]", '"..."'), shell(STREAM))
    )
    assert all(within(*pair) for pair in zip(shown, real, strict=True)), real
