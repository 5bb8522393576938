"""A gateway is killed with a task at every step of a payment. The chain's balances say what was paid."""

from concurrent.futures import ThreadPoolExecutor

from starlette.responses import Response

from tests.support.chain.anvil import chain  # noqa: F401
from tests.support.chain.market import PRICE, Gate, market  # noqa: F401
from tests.support.homes import Server, eventually, python_card, write_home
from tests.support.outside import slow_install
from tests.support.remotes import Remote
from tests.support.replicas import Client, reason, rows, state

# ruff: noqa: F811
pytestmark = slow_install

SETTINGS = {"lease_seconds": 2}
MOMENTS = ("verify", "settle", "settled")


async def lost(scope, receive, send):
    """Takes a request, and never acts on it."""
    while (await receive())["type"] != "http.disconnect":
        pass


def test_a_killed_buyer_pays_at_most_once(tmp_path, market):
    seller = Server(write_home(tmp_path / "seller", {"waiter": python_card("waiter", sell=market.sell())}))
    release = tmp_path / "release"
    with (
        seller,
        market.selling(Remote("1.0", streaming=False)) as unasked,
        market.selling(Remote("1.0", streaming=False)) as unpaid,
    ):
        unasked.instead["send"].append(lost)
        unpaid.instead["send"] += [unpaid.app, lost]
        far = {"description": "Far.", "token_env": "TEST_TOKEN"}
        cards = {"unasked": unasked.card(), "unpaid": unpaid.card()}
        for moment in (*MOMENTS, "working"):
            cards[f"a2a-{moment}"] = {**far, "kind": "a2a", "url": f"{seller.url}/a2a/waiter/"}
            cards[f"mcp-{moment}"] = {**far, "kind": "mcp", "url": f"{seller.url}/mcp", "expose": ["waiter"]}
        wallets, env = {name: market.wallet() for name in cards}, {"TEST_TOKEN": seller.token()}
        for number, name in enumerate(cards):
            cards[name]["pay"] = market.pay(wallet_key_env=f"TEST_WALLET_{number}")
            env[f"TEST_WALLET_{number}"] = wallets[name].key
        gates = [market.at(wallets[f"{kind}-{at}"], at, Gate()) for kind in ("a2a", "mcp") for at in MOMENTS]

        with Server(write_home(tmp_path / "buyer", cards, settings=SETTINGS), env=env) as buyer:
            alice = Client(buyer.url, buyer.headers())
            tasks = {name: alice.send(name, f"{release}-{name}") for name in cards}
            assert all(gate.reached.wait(60) for gate in gates)
            eventually(lambda: len(list(tmp_path.glob("release-*-working.started"))) == 2)
            eventually(lambda: len(unasked.requests("send")) == 1 and len(unpaid.requests("send")) == 2)
            buyer.kill()
            for gate in gates:
                gate.opened.set()
            for name in cards:
                tmp_path.joinpath(f"release-{name}").touch()
            buyer.start()
            ended = {name: alice.settled(name, task) for name, task in tasks.items()}

    assert "It may have acted on the message" in reason(ended.pop("unasked"))
    assert {name: wallet.spent for name, wallet in wallets.items()} == {"unasked": 0} | dict.fromkeys(ended, PRICE)
    assert {name: state(task) for name, task in ended.items()} == dict.fromkeys(ended, "completed")
    assert rows(seller.home, None, "SELECT count(*) FROM tasks") == [(len(ended) - 1,)]
    charges = rows(buyer.home, None, "SELECT agent, amount, length(transaction_hash) FROM charges")
    assert sorted(charges) == [(name + ".waiter" * name.startswith("mcp"), 50_000_000, 66) for name in sorted(ended)]


def test_a_killed_seller_collects_once_and_works_only_if_paid(tmp_path, market):
    home = write_home(tmp_path, {"echo": python_card("echo", sell=market.sell())}, settings=SETTINGS)
    before, after, emptied = wallets = [market.wallet(), market.wallet(), market.wallet(PRICE)]
    moments = zip(wallets, ("settle", "settled", "settle"), strict=True)
    gates = [market.at(wallet, moment, Gate(Response(status_code=500))) for wallet, moment in moments]
    with Server(home) as seller, ThreadPoolExecutor(3) as threads:
        unpaid = Client(seller.url, seller.headers()).offer("echo")
        buyers = [Client(seller.url, seller.headers() | wallet.answer(unpaid)) for wallet in wallets]
        cut_off = [threads.submit(buyer.offer, "echo") for buyer in buyers]
        assert all(gate.reached.wait(60) for gate in gates)
        seller.kill()
        for gate in gates:
            gate.opened.set()
        assert all(each.exception() for each in cut_off)
        market.chain.mined(market.token.functions.burn(emptied.address).transact())
        seller.start()
        ended = [state(buyer.send("echo", wait=True)) for buyer in buyers]
    assert ended == ["completed", "completed", "failed"]
    assert (before.spent, after.spent, rows(home, None, "SELECT count(*) FROM tasks")) == (PRICE, PRICE, [(3,)])
