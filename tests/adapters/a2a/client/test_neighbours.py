"""An agent on a path, at an origin whose own Agent Card may be that agent's or another's."""

import pytest
from starlette.responses import JSONResponse, Response

from tests.support.core import core, outcome
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio


def host(named, status):
    """Its only card is at the origin. The agent at `named` answers, and every other path gets `status`."""

    async def app(scope, receive, send):
        message = {"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": f"This is {named}"}]}
        responses = {
            "/.well-known/agent-card.json": JSONResponse({"name": "Host", "url": named}),
            named: JSONResponse({"jsonrpc": "2.0", "id": 1, "result": message}),
        }
        await responses.get(scope["path"], Response(status_code=status))(scope, receive, send)

    return Remote(app=app)


@pytest.mark.parametrize("status", [404, 401])
async def test_the_card_at_the_origin_may_be_the_agents_own(tmp_path, status):
    with host("/billing/rpc", status) as remote:
        async with core(tmp_path, {"far": remote.card(url=f"{remote.url}/billing")}) as gateway:
            assert (await gateway.run("far")).text == "This is /billing/rpc"


@pytest.mark.parametrize(("status", "says"), [(404, "points to {}/;"), (401, "wants a credential")])
async def test_a_message_never_goes_to_the_agent_at_the_origin_instead(tmp_path, status, says):
    with host("/", status) as remote:
        async with core(tmp_path, {"far": remote.card(url=f"{remote.url}/billing")}) as gateway:
            view = await gateway.run("far")
    assert (outcome(view), view.text) == (("rejected", "error"), "")
    assert says.format(remote.url) in view.note
    assert {seen.path.split("/")[1] for seen in remote.seen if seen.body} == ({"billing"} if status == 404 else set())
