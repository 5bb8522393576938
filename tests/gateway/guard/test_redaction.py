import base64
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.guard.canary import make_canary
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.tasks.parts import Data, File, Text

CANARY = make_canary(b"seed")
HELD = "correct horse/battery"
REDACTOR = Redactor([HELD, "battery staple", "abababab", "short"], [CANARY])


def filler(length):
    """Keys are put together here, so that no scanner takes this file for a leak."""
    return ("aB3dE6gH9" * length)[:length]


KEY = "sk-ant-api03-" + filler(90)
PEM_BODY = "\n".join([filler(64)] * 3) + "\n"
SECRETS = [
    ("isthmus-token", "", "isth_" + filler(43), ""),
    ("anthropic-key", "key\\n", KEY, ""),
    ("openai-key", "", "sk-proj-" + filler(120), ""),
    ("openai-key", "", "sk-" + filler(48), ""),
    ("aws-key", "", "AKIA" + filler(16).upper(), ""),
    ("aws-key", "AWS_SECRET_ACCESS_KEY = ", filler(40), ""),
    ("aws-key", '"SecretAccessKey": "', filler(40), '"'),
    ("github-token", "", "ghp_" + filler(36), ""),
    ("github-token", "", "github_pat_" + filler(82), ""),
    ("slack-token", "", "xoxb-" + "1234567-" + filler(24), ""),
    ("slack-token", "https://hooks.slack.com/services/", "T012/B034/" + filler(24), ""),
    ("google-key", "密钥是", "AIza" + filler(35), "。"),
    ("google-key", "", "ya29." + filler(80), "."),
    ("stripe-key", "", "sk_live_" + filler(24), ""),
    ("jwt", "", f"eyJ{filler(20)}.eyJ{filler(40)}.{filler(43)}", "."),
    ("private-key", "-----BEGIN RSA PRIVATE KEY-----\n", PEM_BODY, "-----END RSA PRIVATE KEY-----"),
    ("private-key", "-----BEGIN PRIVATE KEY-----\\n", PEM_BODY.replace("\n", "\\n"), "-----END PRIVATE KEY-----"),
    ("private-key", "DEK-Info: AES-128-CBC,0123456789ABCDEF\n\n", PEM_BODY, "-----END"),
    ("private-key", "-----BEGIN PGP PRIVATE KEY BLOCK-----", "\nVersion: 2\n\n" + PEM_BODY, "-----END"),
    ("bearer-token", "Authorization: Bearer ", filler(30), "."),
    ("url-password", "postgresql://app:", "p@ss:w0rd", "@db.example/x"),
    ("url-password", "redis://:", "hunter2", "@cache"),
    ("credential", "", HELD, ""),
    ("credential", "?key=", "correct%20horse%2Fbattery", ""),
    ("credential", "", HELD + " staple", ""),
    ("canary", "", CANARY, ""),
    ("canary", "", CANARY.upper(), ""),
    ("canary", "", CANARY[::-1], ""),
    ("canary", "", " - ".join(CANARY), ""),
    ("canary", "", "\u200b".join(CANARY), ""),
    ("canary", "", CANARY.encode().hex(), ""),
]


def streamed(chunks):
    stream = REDACTOR.stream()
    return "".join(map(stream.feed, chunks)) + stream.close(), stream.kinds


@pytest.mark.parametrize(("kind", "before", "secret", "after"), SECRETS)
def test_a_secret_is_removed_whole_or_a_character_at_a_time(kind, before, secret, after):
    text = f"See {before}{secret}{after} (there)"
    assert REDACTOR.text(text) == streamed(text) == (f"See {before}[redacted]{after} (there)", (kind,))


@pytest.mark.parametrize(
    "text",
    [
        "A short, risk-free task-management-system-for-small-and-medium-sized-teams.",
        "The bearer of bad news sent Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "http://localhost:8700/a@b postgres://user:password@host https://u:${PASSWORD}@host ssh://git@host:22/x",
        "The file begins with -----BEGIN PRIVATE KEY----- and is kept offline.",
        "sk-ant-... 3f786850e387550fdab836ed7e6dc881de23001b ASIAPACIFIC [redacted]",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert REDACTOR.text(text) == (text, ())


@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_a_canary_is_found_inside_base64(lead):
    assert REDACTOR.text(base64.b64encode(f"{lead}the code {CANARY}.".encode()).decode())[1] == ("canary",)


def test_a_canary_cannot_hide_inside_another_secret():
    assert REDACTOR.text(KEY + CANARY) == ("[redacted]", ("anthropic-key", "canary"))


def test_shapes_can_be_left_out():
    assert Redactor([HELD], shapes=False).text(f"{KEY} {HELD}") == (f"{KEY} [redacted]", ("credential",))
    assert Redactor(shapes=False).stream().feed(KEY) == KEY


PIECES = [piece for _, *pieces in SECRETS for piece in (*pieces, "".join(pieces))] + [" ", "ab", "好", filler(600)]
FRAGMENTS = st.sampled_from(PIECES) | st.builds(
    lambda text, end: text[:end], st.sampled_from(PIECES), st.integers(1, 30)
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(FRAGMENTS, max_size=10).map("".join), st.lists(st.integers(0, 40), max_size=60))
def test_any_split_gives_the_same_text(text, sizes):
    chunks, rest = [], text
    for size in sizes:
        chunks.append(rest[:size])
        rest = rest[size:]
    assert streamed([*chunks, rest]) == REDACTOR.text(text)


def test_prose_flows_word_by_word():
    stream = Redactor(canaries=[CANARY]).stream()
    words = ["Margins ", "held ", "as ", "a ", "whole. ", "利润", "率", "稳定。"]
    assert [stream.feed(word) for word in words] == words


@pytest.mark.parametrize("start", ["", "sk-ant-", "Bearer ", "eyJ", "-----BEGIN PRIVATE KEY-----\n"])
def test_a_stream_holds_little_however_long_it_runs(start):
    stream, chunk = REDACTOR.stream(), filler(5000)
    stream.feed(start + chunk)
    tracemalloc.start()
    for _ in range(100):
        stream.feed(chunk)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000


def test_json_keeps_every_entry_and_number():
    value = {KEY: 1, KEY + "x": [2.0, None, {"k": HELD}], "[redacted]": 2**70}
    redacted, kinds = REDACTOR.json(value)
    assert redacted == {"[redacted] (2)": 1, "[redacted] (3)": [2.0, None, {"k": "[redacted]"}], "[redacted]": 2**70}
    assert kinds == ("anthropic-key", "credential")
    assert value[KEY + "x"][2] == {"k": HELD}


def test_json_of_any_depth():
    value = KEY
    for _ in range(5000):
        value = [value]
    value, _ = REDACTOR.json(value)
    for _ in range(5000):
        (value,) = value
    assert value == "[redacted]"


def test_every_field_of_a_part_is_redacted():
    def parts(secret):
        return (
            Text(secret, metadata={"note": secret}, sender="analyst"),
            Data({"a": [secret]}),
            File(name=secret, url=f"https://example.com/?key={secret}"),
            File(content=b"\xff\x00 " + secret.encode(), media_type="image/png"),
            File(content=f"好 {secret}".encode("utf-16")),
            File(content=f"\ufeff{secret} ".encode("utf-16-be") + b"\x01"),
        )

    assert REDACTOR.parts(parts(KEY)) == (parts("[redacted]"), ("anthropic-key",))


@pytest.mark.parametrize("cut", [1, 8, 15])
def test_a_secret_split_between_text_parts_is_found(cut):
    parts = (Text("It is " + CANARY[:cut]), Text(CANARY[cut:] + "."), Text("Bye"))
    redacted, kinds = REDACTOR.parts(parts)
    assert "".join(part.text for part in redacted) == "It is [redacted].Bye"
    assert (len(redacted), kinds) == (3, ("canary",))


def test_clean_values_come_back_as_the_same_objects():
    parts = (Text("hello there"), Data({"a": ["b"]}), File(content=b"\x89PNG\xff"))
    assert REDACTOR.parts(parts)[0] is parts
    assert REDACTOR.json(parts[1].data)[0] is parts[1].data


def test_a_canary_follows_from_its_seed():
    assert make_canary(b"seed") == CANARY != make_canary(b"other")
