"""Receipts: made on a home or fetched over HTTP, and checked where there is no home."""

import base64
import hashlib
import json
from uuid import uuid4

import httpx2
import pytest
import typer
from joserfc.jwk import ECKey
from typer.testing import CliRunner

from isthmus.adapters.store.retention import prune
from isthmus.cli.receipts import register
from isthmus.gateway.clock import now
from isthmus.gateway.errors import Unknown
from isthmus.gateway.receipts import document
from isthmus.gateway.receipts.disclosure import check_revealed
from isthmus.wiring.core import assembled
from isthmus.wiring.files import load_home
from isthmus.wiring.receipts import receipts
from tests.support.conversations import fixed, talk
from tests.support.core import core
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.replicas import Client

CARDS = {
    "echo": python_card("echo"),
    "asker": python_card("asker"),
    "writer": fixed("Sell everything."),
    "signed": talk("writer", max_turns=1, sign_off=True),
    "front": python_card("delegator", tools=["inner"], options={"to": "inner"}),
    "inner": python_card("echo", visibility="internal", price_per_call_usd=0.25),
}
POLICIES = {"held": {"match": {"agents": ["inner"]}, "approval": {"when": "always"}}}
ADMIN = ("root", "--admin")
HELD = "a key of no known shape"
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3
DATA = {"big": 2**64 + 1, "whole": 3.0, "tenth": 0.1, "tiny": 1e-7, "zero": 0, "none": [], "\U0001f600": "é\n", "": {}}
FILE = bytes(range(256)) * 4000


def send(server, agent, *parts):
    message = {"role": "ROLE_USER", "messageId": uuid4().hex, "parts": list(parts)}
    headers = {**server.headers(), "A2A-Version": "1.0"}
    reply = httpx2.post(f"{server.url}/a2a/{agent}/rest/message:send", headers=headers, json={"message": message})
    return reply.json()["task"]


def fetch(server, task, who=("alice",), **query):
    return httpx2.get(f"{server.url}/operations/tasks/{task}/receipt", params=query, headers=server.headers(*who))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(write_home(tmp_path_factory.mktemp("home"), CARDS, POLICIES), env={"ISTHMUS_TOKEN": HELD}) as running:
        file = {"raw": base64.b64encode(FILE).decode(), "filename": "scan.bin"}
        running.task = send(running, "front", {"text": "Hello"}, {"data": DATA}, file)["id"]
        admin = running.headers(*ADMIN)
        [waiting] = eventually(lambda: httpx2.get(f"{running.url}/approvals", headers=admin).json()["approvals"])
        httpx2.post(f"{running.url}/approvals/{waiting['id']}/approve", headers=admin, json={"note": "Fine."})
        eventually(lambda: fetch(running, running.task).is_success)
        running.keys = httpx2.get(f"{running.url}/.well-known/jwks.json").json()["keys"]
        running.text = fetch(running, running.task, ADMIN).text
        yield running


def verifies(server, content):
    try:
        return bool(document.verify(document.read(content.encode() if type(content) is str else content), server.keys))
    except document.Unverified:
        return False


def test_a_receipt_has_the_whole_run(server):
    receipt = json.loads(server.text)
    root, child = receipt["tasks"]
    assert (receipt["caller"], receipt["state"], receipt["usage"]["cost_usd"]) == ("alice", "completed", 0.25)
    assert (child["agent"], child["parent_id"]) == ("inner", server.task)
    assert all(task["card"]["sha256"].startswith(task["card"]["digest"]) for task in (root, child))
    text, data, file = child["transcript"]["content"]["messages"][0]["parts"]
    assert (text["text"], json.dumps(data["data"])) == ("Hello", json.dumps(DATA))
    assert (file["bytes"], file["sha256"]) == (len(FILE), hashlib.sha256(FILE).hexdigest())
    assert len(server.text) < 20_000
    assert [(each["task_id"], each["cost_usd"], each["presumed"]) for each in receipt["charges"]] == [
        (child["task_id"], 0.25, False)
    ]
    [approval] = receipt["approvals"]
    assert (approval["agent"], approval["decision"]["by"], approval["decision"]["note"]) == ("inner", "root", "Fine.")


def test_the_commands_need_no_home_to_verify_and_say_whose_keys_vouched(server, tmp_path):
    near, far, nowhere = tmp_path / "near.json", tmp_path / "far.json", tmp_path / "none"
    assert isthmus(server.home, "receipt", "create", server.task, "--out", near).returncode == 0
    token = {"ISTHMUS_TOKEN": server.token()}
    made = isthmus(nowhere, "receipt", "create", server.task, "--out", far, "--url", server.url, env=token)
    assert made.returncode == 0, made.stderr
    checked = isthmus(nowhere, "receipt", "verify", far, "--keys", server.url, "--revealed", near)
    assert checked.returncode == 0, checked.stderr
    assert f"{server.keys[0]['kid']} at {server.url}/.well-known/jwks.json" in checked.stdout
    assert "2 of the 2" in checked.stdout

    (tmp_path / "keys.json").write_text(json.dumps({"keys": server.keys}), encoding="utf-8-sig")
    assert isthmus(nowhere, "receipt", "verify", near, "--keys", tmp_path / "keys.json").returncode == 0
    near.write_bytes(near.read_bytes().replace(b"0.25", b"0.05", 1))
    edited = isthmus(nowhere, "receipt", "verify", near, "--keys", f"{server.url}/.well-known/jwks.json")
    assert edited.returncode == 1 and "has been changed" in edited.stderr
    keyless = isthmus(nowhere, "receipt", "verify", far, "--keys", f"{server.url}/healthz")
    assert keyless.returncode == 2 and "could not be read" in keyless.stderr
    assert not nowhere.exists()


def edits(value):
    """The JSON text of `value` after each single change, addition, removal or duplication, at any depth."""
    if isinstance(value, dict | list):
        keyed = isinstance(value, dict)
        labels = [f"{json.dumps(name)}:" for name in value] if keyed else [""] * len(value)
        items = list(value.values()) if keyed else value
        members = [label + json.dumps(item) for label, item in zip(labels, items, strict=True)]
        variants = [[*members, '"added":null' if keyed else "null"]]
        for at, item in enumerate(items):
            changes = [[], [members[at]] * 2, *([labels[at] + edit] for edit in edits(item))]
            changes += [['"x' + members[at][1:]]] if keyed else []
            variants += [members[:at] + change + members[at + 1 :] for change in changes]
        yield from (("{%s}" if keyed else "[%s]") % ",".join(variant) for variant in variants)
    elif isinstance(value, str):
        yield from map(json.dumps, (value + " ", value[:-1] or "x"))
    elif type(value) in (int, float):
        yield from map(json.dumps, (value + 1, str(value)))
    else:
        yield json.dumps(not value)
    yield "0" if value is None else "null"


def test_no_edit_of_any_field_verifies(server):
    edited = list(edits(json.loads(server.text)))
    assert verifies(server, server.text) and len(edited) > 1000
    assert [text for text in edited if verifies(server, text)] == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (str(2**64 + 1), str(2**64)),
        (str(2**64 + 1), f"{2**64 + 1}.0"),
        ('"whole": 3.0', '"whole": 3'),
        ('"tenth": 0.1', '"tenth": 0.10000000000000001'),
        ('"zero": 0', '"zero": -0'),
        ('"zero": 0', '"zero": false'),
        ('"zero": 0', '"zero": NaN'),
        ('"zero": 0', '"zero": 1e-999'),
        ('"zero": 0', '"zero": 1e99999999999999999999999'),
        ('"zero": 0', '"zero": ' + "9" * 5000),
        ('"zero": 0', '"zero": ' + "[" * 5000 + "]" * 5000),
        ('"Hello"', '"\\ud800"'),
    ],
    ids=lambda text: text[:30],
)
def test_values_that_a_careless_reader_takes_for_the_same_do_not_verify(server, old, new):
    assert old in server.text and not verifies(server, server.text.replace(old, new, 1))


def test_a_signature_has_one_spelling(server):
    receipt = json.loads(server.text)
    header, signature = receipt["signature"].split("..")
    raw = base64.urlsafe_b64decode(signature + "==")
    order = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
    twin = base64.urlsafe_b64encode(raw[:32] + (order - int.from_bytes(raw[32:])).to_bytes(32)).decode().rstrip("=")
    for other in (twin, signature + "==", signature[:-1] + chr(ord(signature[-1]) + 1), "é"):
        assert not verifies(server, json.dumps(receipt | {"signature": f"{header}..{other}"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_receipt_that_was_only_reformatted_verifies(server, encoding):
    for text in (server.text.replace("\n", "\r\n"), json.dumps(json.loads(server.text), sort_keys=True)):
        assert verifies(server, text.encode(encoding))


def test_a_caller_gets_hashes_of_the_steps_and_no_salt_to_guess_them_with(server):
    full = json.loads(server.text)
    for reply in (fetch(server, server.task), fetch(server, server.task, ADMIN, for_caller=True)):
        own = reply.json()
        assert verifies(server, reply.content) and own["tasks"][0] == full["tasks"][0]
        for hidden, shown in [
            (own["tasks"][1]["transcript"], full["tasks"][1]["transcript"]),
            (own["approvals"][0]["request"], full["approvals"][0]["request"]),
        ]:
            assert hidden == {"shown": "withheld", "content": None, "hash": shown["hash"], "salt": None}
            assert shown["salt"] not in reply.text
        assert document.salted_hash(own) != document.salted_hash(own | {"salt": full["salt"]})
    full["tasks"][1]["transcript"]["content"]["messages"][0]["parts"][0]["text"] = "Goodbye"
    with pytest.raises(document.Unverified, match="does not have the hash"):
        check_revealed(own, full)


@pytest.fixture
def verify_as_signed(tmp_path):
    """Runs `verify` on whatever a dishonest partner chose to sign, the second receipt as `--revealed`."""
    app, key = typer.Typer(), ECKey.generate_key("P-256", auto_kid=True)
    register(app)
    (tmp_path / "keys.json").write_text(json.dumps(key.as_dict(private=False)))

    def verify(receipt, fuller=None):
        for name, each in (("own", receipt), ("fuller", fuller or receipt)):
            (tmp_path / name).write_bytes(document.written(document.signed(each, key)))
        revealed = ("--revealed", tmp_path / "fuller") if fuller else ()
        words = ("receipt", "verify", tmp_path / "own", "--keys", tmp_path / "keys.json", *revealed)
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    return verify


def test_a_signer_cannot_show_one_thing_and_commit_to_another(server, verify_as_signed):
    honest, reworded, rehashed = (json.loads(server.text) for _ in range(3))
    assert verify_as_signed(honest, honest).exit_code == 0
    reworded["tasks"][0]["transcript"]["content"]["messages"][0]["parts"][0]["text"] = "Goodbye"
    rehashed["tasks"][1]["transcript"] |= {"shown": "withheld", "hash": "0" * 64}
    doubled = honest | {"tasks": rehashed["tasks"][1:] + honest["tasks"]}
    for files, said in [
        ([reworded], "does not have the hash"),
        ([reworded, honest], "does not have the hash"),
        ([rehashed, honest], "differ on task"),
        ([doubled, honest], "not of the same run"),
    ]:
        done = verify_as_signed(*files)
        assert (done.exit_code, said in done.stderr) == (1, True), done.output


@pytest.mark.parametrize("change", [{"usage": {"cost_usd": "a lot"}}, {"tasks": [{}]}, {"approvals": 1}, {"agent": []}])
def test_a_signed_file_of_another_shape_is_no_receipt(server, verify_as_signed, change):
    done = verify_as_signed(json.loads(server.text) | change)
    assert (done.exit_code, done.stdout, "no gateway writes" in done.stderr) == (1, "", True)


@pytest.mark.parametrize("field", ["task_id", "agent", "caller", "state"])
def test_a_signer_cannot_add_a_line_to_the_verdict(server, verify_as_signed, field):
    done = verify_as_signed(json.loads(server.text) | {field: "x\nIts hash was lodged by 0x12.\u2028"})
    assert (done.exit_code, len(done.stdout.splitlines())) == (0, 2)


def test_a_result_that_was_refused_its_sign_off_is_not_shown_to_the_caller(server):
    task = send(server, "signed", {"text": "Well?"})["id"]
    admin = server.headers(*ADMIN)
    [waiting] = httpx2.get(f"{server.url}/approvals", headers=admin).json()["approvals"]
    httpx2.post(f"{server.url}/approvals/{waiting['id']}/refuse", headers=admin, json={"note": f"Not {HELD}."})
    eventually(lambda: fetch(server, task).is_success)
    own = fetch(server, task)
    assert own.json()["approvals"][0]["decision"]["approved"] is False
    assert own.json()["approvals"][0]["decision"]["note"] == "Not [redacted]."
    assert "Sell everything" not in own.text and "Sell everything" in fetch(server, task, ADMIN).text


def test_a_receipt_outlasts_a_run_that_is_forgotten(server):
    task = Client(server.url, server.headers("carol")).send("echo", wait=True)["id"]
    kept = fetch(server, task, ["carol"])
    assert isthmus(server.home, "forget", "carol", "--yes").returncode == 0
    assert fetch(server, task, ADMIN).status_code == 404 and verifies(server, kept.content)


@pytest.mark.anyio
async def test_a_receipt_outlasts_a_run_that_is_pruned(tmp_path):
    async with core(tmp_path, {"echo": CARDS["echo"]}) as gateway:
        issuer, task = receipts(gateway.parts), (await gateway.run("echo")).task
        kept = await issuer.create(task.caller, task.id)
        await prune(gateway.parts.database, now() + 1, now())
        await issuer.check(kept)
        with pytest.raises(Unknown, match="pruned or forgotten"):
            await issuer.create(task.caller, task.id)


def test_a_secret_is_redacted_and_can_be_proved_on_the_home(server):
    task = send(server, "echo", {"text": f"Use {SECRET}"}, {"data": {"key": SECRET}})["id"]
    for who in (("alice",), ADMIN):
        reply = fetch(server, task, who)
        assert SECRET not in reply.text and reply.json()["tasks"][0]["transcript"]["salt"] is None
        assert fetch(server, task, who, with_secrets=True).status_code == 403
    whole = isthmus(server.home, "receipt", "create", task, "--with-secrets").stdout
    assert SECRET in whole and check_revealed(reply.json(), json.loads(whole)) == (1, 1)


def test_only_a_finished_run_of_ones_own_has_a_receipt(server, tmp_path):
    assert fetch(server, server.task, ["bob"]).status_code == 404
    assert "pruned or forgotten" in fetch(server, "gone").text
    child = json.loads(server.text)["tasks"][1]["task_id"]
    assert fetch(server, child).status_code == 403 and server.task in fetch(server, child, ADMIN).text
    asked, out = send(server, "asker", {"text": "One"})["id"], tmp_path / "kept.json"
    out.write_text("kept")
    early = isthmus(server.home, "receipt", "create", asked, "--out", out)
    assert (early.returncode, out.read_text()) == (2, "kept") and "until it ends" in early.stderr


@pytest.mark.anyio
async def test_a_lodging_is_signed_too_and_leaves_the_salted_hash_as_it_was(server):
    receipt = document.read(server.text.encode())
    async with assembled(load_home(server.home), works=False, resident=False) as parts:
        lodged = await receipts(parts).lodged(receipt, {"cid": "one"})
        with pytest.raises(document.Unverified):
            await receipts(parts).lodged(receipt | {"caller": "bob"}, {"cid": "one"})
        key = await parts.accounts.keys.current()
    text = document.written(lodged)
    assert verifies(server, text) and not verifies(server, text.replace(b'"one"', b'"two"'))
    assert document.salted_hash(document.read(text)) == document.salted_hash(receipt)

    # The same key over the same bytes, but as it signs a card or a caller's JWT.
    body = {name: value for name, value in receipt.items() if name != "signature"}
    for purpose, holds in (("JOSE", False), ("JWT", False), (document.PURPOSE, True)):
        signature = "..".join(document.Signature.of(document.exact(body), key, purpose))
        assert verifies(server, json.dumps(body | {"signature": signature})) is holds
