"""A gateway that is killed outright while remotes work for it."""

import httpx2

from tests.support.a2a_dialects import Dialect, content, note, state
from tests.support.homes import Server, eventually, write_home
from tests.support.orders import PROGRESS
from tests.support.remotes import Remote


def test_its_successor_takes_up_each_remote_task_without_sending_again(tmp_path):
    gate = tmp_path / "gate"
    with Remote("1.0") as new, Remote("0.2", streaming=False) as old:
        home = write_home(tmp_path / "home", {"new": new.card(), "old": old.card()}, settings={"lease_seconds": 2})
        with Server(home) as server, httpx2.Client(base_url=server.url, headers=server.headers(), timeout=60) as http:
            agents = [Dialect("1.0", http, name) for name in ("new", "old")]
            tasks = {agent: agent.start(f"do:wait({gate})") for agent in agents}
            eventually(lambda: all(note(agent.get(task)) == PROGRESS for agent, task in tasks.items()))
            server.kill()
            gate.touch()
            server.start()
            eventually(lambda: all(state(agent.get(task)) != "working" for agent, task in tasks.items()))
            assert [content(agent.get(task)) for agent, task in tasks.items()] == [["Released."]] * 2
    assert [len(remote.requests("send")) for remote in (new, old)] == [1, 1]
    assert server.token() not in str([seen.headers for seen in (*new.seen, *old.seen)])
