import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.outside import program

PAGE = (Path(__file__).parents[4] / "docs" / "a2a.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL), ids=lambda _: "curl")
def test_each_request_on_the_page_gets_its_review(server, command):
    program("curl")
    environment = {**os.environ, "URL": server.url, "TOKEN": server.token()}
    done = subprocess.run([program("sh"), "-c", command], env=environment, capture_output=True, text=True, timeout=90)
    assert "95/100" in done.stdout, done.stdout + done.stderr
