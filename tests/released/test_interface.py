"""Everything that a release offered is still there, and nothing more is required than it required."""

import json
from pathlib import Path

import pytest

from tests.support.release.interface import Facts
from tests.support.release.sample import PARTS, sample, unanswered

SNAPSHOTS = sorted(Path(__file__).with_name("interfaces").glob("*.json"))
RELEASES = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in SNAPSHOTS}
assert RELEASES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with sample(tmp_path_factory.mktemp("sample")) as running:
        yield running


@pytest.mark.parametrize("part", PARTS)
def test_what_was_released_is_still_there(server, part):
    now = PARTS[part](server)
    assert [(release, each) for release, parts in RELEASES.items() for each in now.breaks(parts[part])] == []


def test_every_released_route_is_still_answered(server):
    assert unanswered(server, sorted({route for parts in RELEASES.values() for route in parts["routes"]})) == []


def test_a_route_that_does_not_exist_is_noticed(server):
    absent = ["GET /console/nothing", "POST /a2a/{agent}/rest/nothing", "GET /.well-known/nothing", "DELETE /healthz"]
    assert unanswered(server, absent) == absent


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        ({"properties": {"size": {"default": 1}, "more": {"required": ["inner"]}}}, []),
        ({"properties": {}}, ["gone: tool.size", "gone: tool.size: default 1"]),
        ({"properties": {"size": {"default": 2}}}, ["gone: tool.size: default 1"]),
        ({"required": ["size"]}, ["newly required: tool: size"]),
    ],
)
def test_only_an_optional_addition_is_no_break(change, breaks):
    before, after, schema = Facts(), Facts(), {"properties": {"size": {"default": 1}}}
    before.add_schema("tool", schema)
    after.add_schema("tool", schema | change)
    assert after.breaks(before.stored()) == breaks
