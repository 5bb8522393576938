import asyncio
import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.homes import isthmus, python_card, write_home
from tests.support.oauth import Connector, sign_in, web

PAGE = (Path(__file__).parents[3] / "docs" / "authentication.md").read_text(encoding="utf-8")


def test_the_commands_in_the_docs(tmp_path):
    home = write_home(tmp_path, {"code-review": python_card("echo")})
    runs = [isthmus(home, *shlex.split(line)) for line in re.findall(r"^isthmus (token .*)", PAGE, re.MULTILINE)]
    created, listed, grants, revoked = [run.stdout for run in runs]
    assert [run.returncode for run in runs] == [0] * 4
    assert re.fullmatch(r"isth_\S{43}\n", created) and created.strip() not in listed
    assert "Nobody" in grants and "(ci)" in revoked
    [token] = json.loads(isthmus(home, "token", "list", "--json").stdout)
    assert (token["status"], token["agents"], token["groups"]) == ("revoked", ["code-review"], ["bots"])
    assert token["expires_at"] > token["created_at"]

    pasted = isthmus(home, "token", "revoke", created[:-2])
    assert pasted.returncode == 2 and created[5:12] not in pasted.stderr


@pytest.mark.parametrize(
    "arguments", [["corp:dana"], ["dana", "--group", "corp:ops"], ["LOCAL"], ["a", "--agents", "\x1b"]]
)
def test_a_token_cannot_take_a_reserved_or_unprintable_name(tmp_path, arguments):
    made = isthmus(write_home(tmp_path, {"echo": python_card("echo")}), "token", "create", *arguments)
    assert (made.returncode, made.stdout) == (2, "")


@pytest.mark.anyio
async def test_a_token_that_was_found_lying_about_is_revoked_by_its_text(tmp_path):
    async with web(tmp_path) as site:
        kept, leaked = await site.token(), await site.token()
        await sign_in(site.http, kept)
        granted = (await Connector(site.http).connect())["access_token"]
        for secret, kind in [(leaked, "tok"), (granted, "grant")]:
            revoked = await asyncio.to_thread(isthmus, tmp_path, "token", "revoke", secret)
            assert re.fullmatch(rf"Revoked {kind}_\w+ \(alice\)\.\n", revoked.stdout)
        assert [(await site.send(each)).status_code for each in (kept, leaked, granted)] == [200, 401, 401]


@pytest.mark.anyio
async def test_a_tokens_scope_and_last_use(tmp_path):
    async with web(tmp_path, cards={"other": python_card("echo")}) as site:
        token = await site.token(agents=("ech*",))
        assert [each.used_at for each in await site.gateway.tokens.all()] == [None]
        assert [(await site.send(token, agent)).status_code for agent in ("echo", "other")] == [200, 404]
        assert all(each.used_at for each in await site.gateway.tokens.all())


@pytest.mark.anyio
async def test_the_routes_in_the_docs_exist(tmp_path):
    async with web(tmp_path) as site:
        routes = re.findall(r"^\| `(GET|POST) (/\S+)`", PAGE, re.MULTILINE)
        assert [(await site.http.request(*route)).status_code for route in routes] == [200] * 3 + [400] * 4


@pytest.mark.skipif(os.name == "nt", reason="the per-user folder cannot be moved by a variable")
def test_a_token_for_the_per_user_home_names_that_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = isthmus("", "token", "create", "me", env={"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)})
    assert re.fullmatch(r"isth_\S{43}\n", made.stdout) and f"not a home, so {tmp_path}" in made.stderr
