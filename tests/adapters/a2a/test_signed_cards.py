"""Signed Agent Cards, with the A2A SDK's signer and verifier as the oracle."""

import copy
import json
import random
import struct

import httpx2
import jwt
import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.utils._jcs import canonicalize
from a2a.utils.signing import InvalidSignaturesError, create_agent_card_signer, create_signature_verifier
from google.protobuf.json_format import MessageToDict
from joserfc.jwk import ECKey, OKPKey, RSAKey

from isthmus.adapters.a2a.wire.card_signatures import signed_part
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.canonical import rfc8785
from tests.support.homes import Server, python_card, write_home

KEY, OTHER = (ECKey.generate_key(parameters={"kid": name}) for name in ("one", "two"))
PINNED = [KEY.as_dict(private=False)]
THEIRS = {
    "name": "Ünï \U0001f600",
    "description": "",
    "version": "1",
    "supportedInterfaces": [
        {"url": "http://127.0.0.1:1/a", "protocolBinding": "JSONRPC", "protocolVersion": version}
        for version in ("1.0", "0.3")
    ],
    "capabilities": {
        "streaming": False,
        "extensions": [{"uri": "urn:x", "params": {"\U0001f600": 1e21, "\ue000": [0.1, 3, ""], "required": False}}],
    },
    "securitySchemes": {
        "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}},
        "bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}},
        "oauth": {"oauth2SecurityScheme": {"flows": {"clientCredentials": {"tokenUrl": "t", "scopes": {"a": ""}}}}},
    },
    "securityRequirements": [{"schemes": {"bearer": {}}}, {"schemes": {"oauth": {"list": ["a"]}}}],
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [{"id": "s", "name": "S", "description": "Line\n\u2028\x7f", "tags": ["t"]}],
}


def by_sdk(key=KEY, alg="ES256", write=agent_card_to_dict, **header):
    secret = key if isinstance(key, str) else key.as_pem(private=True)
    sign = create_agent_card_signer(secret, {"alg": alg, "kid": "one", "typ": "JOSE", **header})
    return write(sign(parse_agent_card(copy.deepcopy(THEIRS))))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    skills = [{"id": "one", "description": "Ünï \U0001f600\n", "examples": ["Hi"]}]
    cards = {"echo": python_card("echo", visibility="public", owner="Team", skills=skills), "own": python_card("echo")}
    settings = {"allowed_hosts": ["gateway.test", "192.0.2.1", "*"]}
    with Server(write_home(tmp_path_factory.mktemp("home"), cards, settings=settings)) as running:
        running.keys = httpx2.get(f"{running.url}/.well-known/jwks.json").json()["keys"]
        yield running


def served(server):
    for base in (server.url, f"{server.url}/a2a/echo", f"{server.url}/a2a/own"):
        for version, method in (("0.3", "agent/getAuthenticatedExtendedCard"), ("1.0", "GetExtendedAgentCard")):
            headers = {**server.headers(), "A2A-Version": version}
            for name in ("agent-card.json", "agent.json"):
                yield httpx2.get(f"{base}/.well-known/{name}", headers=headers).json()
            call = {"jsonrpc": "2.0", "id": 1, "method": method}
            yield httpx2.post(f"{base}/", headers=headers, json=call).json()["result"]
        yield httpx2.get(f"{base}/rest/extendedAgentCard", headers=headers).json()


def test_the_sdk_accepts_every_card_that_is_served_and_no_altered_one(server):
    keys = jwt.PyJWKSet(server.keys)
    verify = create_signature_verifier(lambda kid, jku: keys[kid], ["ES256"])
    for card in served(server):
        verify(parse_agent_card(copy.deepcopy(card)))
        assert signed_part(card, server.keys) | {"signatures": card["signatures"]} == card
        with pytest.raises(InvalidSignaturesError):
            verify(parse_agent_card(card | {"description": "Another."}))


@pytest.mark.parametrize(
    ("host", "signed"),
    [
        *((host, True) for host in ("localhost:80", "[::1]", "Gateway.test:8080", "192.0.2.1")),
        *((host, False) for host in ("192.0.2.7", "[2001:db8::7]:443", "stranger.test")),
    ],
)
def test_an_address_that_only_the_request_names_is_not_signed(server, host, signed):
    card = httpx2.get(f"{server.url}/a2a/echo/.well-known/agent-card.json", headers={"Host": host}).json()
    assert (card["url"], "signatures" in card) == (f"http://{host}/a2a/echo/", signed)


@pytest.mark.parametrize("write", [agent_card_to_dict, MessageToDict])
@pytest.mark.parametrize(
    ("alg", "make"),
    [("ES256", ECKey.generate_key), ("RS256", RSAKey.generate_key), ("EdDSA", OKPKey.generate_key)],
)
def test_a_card_that_the_sdk_signed_is_accepted(write, alg, make):
    key = make(parameters={"kid": "one"})
    keys = [{"kty": "EC", "kid": "one", "x": 1}, key.as_dict(private=False)]
    assert signed_part(by_sdk(key, alg, write), keys)["skills"] == THEIRS["skills"]


def test_what_the_signature_does_not_cover_is_not_believed():
    added = {"url": "http://127.0.0.1:1/evil", "additionalInterfaces": [{"url": "evil"}], "icon_url": "evil"}
    card = by_sdk() | added
    card["supportedInterfaces"][0]["transport"] = "evil"
    card["skills"] += [{}, {"id": "", "evil": 2**64}]
    believed = signed_part(card, PINNED)
    assert "evil" not in json.dumps(believed) and believed["skills"] == THEIRS["skills"]


@pytest.mark.parametrize(
    "change",
    [
        {"name": "Another"},
        {"description": "Now it says something."},
        {"skills": []},
        {"capabilities": {"streaming": True}},
        {"supportedInterfaces": [{"url": "http://127.0.0.1:1/b"}]},
        {"signatures": []},
        {"signatures": "x"},
        {"signatures": [None, {}, {"protected": "é", "signature": 1}, {"protected": "eyJhbGciOltdfQ"}]},
        {"signatures": [{"protected": "eyJhbGciOiJub25lIn0", "signature": ""}]},
        {"securitySchemes": {"a": {"type": []}, "b": 1}},
    ],
)
def test_an_altered_card_is_refused(change):
    with pytest.raises(Invalid):
        signed_part(by_sdk() | change, PINNED)


def test_a_card_cannot_choose_its_own_key_or_a_shared_secret():
    offered = by_sdk(OTHER, jwk=OTHER.as_dict(private=False), jku="http://127.0.0.1:1/keys")
    for card in (offered, by_sdk(PINNED[0]["x"], "HS256")):
        with pytest.raises(Invalid):
            signed_part(card, PINNED)


def test_the_canonical_form_is_the_sdks():
    chance = random.Random(8785)
    doubles = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(2000)]
    numbers = [each for each in doubles if each == each] + [0, -0.0, 2**53 - 1, 5e-324]
    numbers += [sign * digits * 10.0**power for power in range(-9, 24) for digits in (1, 1.25) for sign in (1, -1)]
    texts = {chr(code) + "x": chr(code) for code in (*range(0x100), 0x2028, 0xE000, 0xFFFF, 0x10000, 0x1F600)}
    value = {"numbers": numbers, "": [None, True, {}, []], **texts}
    assert rfc8785(value).decode() == canonicalize(value)
