"""The floors in pyproject.toml are the versions that are tested, and leave room for the agent frameworks."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support import frameworks
from tests.support.outside import lacking, slow_install, wanted

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"}
REQUIRED = [*PROJECT["dependencies"], *(line for lines in EXTRAS.values() for line in lines)]


def bounds(lines, operator):
    return {
        canonicalize_name(requirement.name): Version(clause.version)
        for requirement in map(Requirement, lines)
        for clause in requirement.specifier
        if clause.operator == operator
    }


def test_the_lowest_constraints_are_the_floors():
    floors = bounds(REQUIRED, ">=")
    pins = bounds((ROOT / "constraints-lowest.txt").read_text().splitlines(), "==")
    names = {canonicalize_name(Requirement(line).name) for line in REQUIRED}
    assert names == floors.keys(), "Every dependency needs a floor."
    assert {name: pins.get(name) for name in names} == floors, "Run scripts/pin. A floor must be a released version."


@slow_install
@pytest.mark.parametrize("framework", frameworks.NAMES)
def test_a_framework_can_be_installed_beside_isthmus(framework):
    if not wanted():
        lacking("a package index, to resolve from")
    lines = [*REQUIRED, *frameworks.PACKAGES[framework]]
    # pip takes minutes for this, and an old one gives up on sets that do resolve.
    command = [sys.executable, "-m", "uv", "pip", "compile", "--python", sys.executable, "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
