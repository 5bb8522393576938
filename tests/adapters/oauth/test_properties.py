"""Whatever comes in, each decoder gives a valid result or a refusal."""

import base64
import json
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from joserfc.jwk import OKPKey, RSAKey
from yarl import URL

from isthmus.adapters.oauth.clients import described
from isthmus.adapters.oauth.forms import parse
from isthmus.adapters.oauth.jwts import Jwt, public_keys
from isthmus.adapters.oauth.sign_in import local_path
from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Refusal
from isthmus.gateway.identity.clients import https_host, is_loopback
from isthmus.gateway.identity.signatures import ACCEPTED
from isthmus.gateway.identity.subjects import check_claims, subject_of
from tests.support.issuer import new_key

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8)
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.text(max_size=3), scalars, max_size=2)
KEYS = [new_key(), RSAKey.generate_key(2048), OKPKey.generate_key("Ed25519"), OKPKey.generate_key("X25519")]
ISSUER = IssuerSettings(issuer="https://login.example.com", audience="us", name="corp")
PIECES = ["https://", "http://", "localhost", "127.0.0.1", "[::1]", "a.example", ":80", *"/\\@#?.%\t é"]
urls = st.tuples(st.sampled_from(PIECES[:2]), st.lists(st.sampled_from(PIECES), max_size=5).map("".join)).map("".join)


def changed(original):
    changes = st.dictionaries(st.sampled_from(sorted(original)), values, max_size=2)
    return changes.map(lambda each: original | each)


def segment(content):
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


@seeded
@given(st.text() | st.from_regex(r"e[\w-]{0,12}\.[\w-]{0,12}\.[\w-]{0,5}", fullmatch=True))
def test_any_text_is_a_jwt_or_not(text):
    jwt = Jwt.read(text)
    assert jwt is None or text.startswith(jwt.signed.decode())


@seeded
@given(
    st.sampled_from(ACCEPTED).flatmap(lambda name: changed({"alg": name, "kid": None, "typ": "JWT"})),
    st.sampled_from([0, 1, 64, 96, 256]).flatmap(lambda size: st.binary(min_size=size, max_size=size)),
)
def test_no_made_up_signature_passes(header, signature):
    jwt = Jwt.read(f"{segment(json.dumps(header).encode())}.{segment(b'{}')}.{segment(signature)}")
    with suppress(Refusal):
        jwt.check_header()
        assert not any(jwt.may_be_from(key) and jwt.is_signed_by(key) for key in KEYS)


@seeded
@given(st.sampled_from(KEYS).flatmap(lambda key: changed(key.as_dict(private=False) | {"kid": "k", "alg": "ES256"})))
def test_a_damaged_key_does_not_spoil_the_set(damaged):
    keys = public_keys({"keys": [damaged, KEYS[0].as_dict(private=False)]})
    assert keys[-1].kid == KEYS[0].kid
    for algorithm in ("ES256", "RS256", "EdDSA"):
        assert not any(Jwt({"alg": algorithm}, {}, b"a.b", bytes(64)).is_signed_by(key) for key in keys)


@seeded
@given(changed({"iss": ISSUER.issuer, "aud": "us", "exp": 2000, "nbf": 0, "sub": "alice", "groups": ["ops"]}))
def test_claims_give_a_caller_of_that_issuer_or_a_refusal(claims):
    with suppress(Refusal):
        check_claims(claims, ISSUER.issuer, "us", 1000)
        caller = subject_of(claims, ISSUER)
        assert claims["exp"] > 1000 and claims["iss"] == ISSUER.issuer and not caller.admin
        assert all(name.startswith("corp:") and name.isprintable() for name in (caller.name, *caller.groups))


@seeded
@given(
    st.binary() | st.lists(st.sampled_from(["a", "b", "=", "&", "%", "%00", "%ff", "+"])).map("".join).map(str.encode)
)
def test_a_form_means_one_thing_or_is_refused(encoded):
    with suppress(Refusal):
        form = parse(encoded)
        assert all(value and "\0" not in value for value in form.values())
        assert parse(urlencode(form).encode()) == form


@seeded
@given(st.lists(urls | values, min_size=1, max_size=2), values)
def test_a_registered_redirect_goes_to_the_host_that_consent_shows(uris, name):
    with suppress(Refusal):
        client = described("id", {"redirect_uris": uris, "client_name": name})
        assert client.name.isprintable()
        for uri in client.redirect_uris:
            hosts = {"localhost", "127.0.0.1", "::1"} if is_loopback(uri) else {https_host(uri).strip("[]")}
            assert urlsplit(uri).hostname in hosts


@seeded
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_next_stays_on_the_gateway(asked):
    assert URL("https://agents.example.com" + local_path(asked)).host == "agents.example.com"
