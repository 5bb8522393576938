"""What an admin's OAuth client may do at /operations: what its consent page said."""

import pytest

from tests.support.homes import python_card
from tests.support.oauth import Connector, bearer, sign_in, web

pytestmark = pytest.mark.anyio


async def test_it_reads_everybodys_runs_and_changes_only_its_persons_own(tmp_path):
    async with web(tmp_path, cards={"asker": python_card("asker")}) as site:
        await sign_in(site.http, await site.token("root", admin=True))
        token = (await Connector(site.http).connect())["access_token"]
        headers, answer = bearer(token), {"parts": [{"type": "text", "text": "blue"}]}
        for path in ("tokens", "audit"):
            assert (await site.http.get(f"/operations/{path}", headers=headers)).status_code == 403
        for sender, status in ((await site.token("alice"), 404), (token, 200)):
            for action, body in (("reply", answer), ("cancel", {})):
                path = f"/operations/tasks/{(await site.send(sender, 'asker')).json()['id']}"
                assert (await site.http.get(path, headers=headers)).status_code == 200
                assert (await site.http.post(f"{path}/{action}", json=body, headers=headers)).status_code == status
