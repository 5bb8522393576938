import re
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from isthmus.gateway.home.schemas import json_schemas
from isthmus.wiring.kinds import card_classes
from tests.support.home_files import loaded

ROOT = Path(__file__).parents[2]


def test_the_schemas_and_reference_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run scripts/reference.py."


def test_the_examples_on_the_reference_pages_load_without_warnings(tmp_path):
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/reference").glob("*.md"))
    examples = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", pages, re.DOTALL))
    assert len(examples) == pages.count("```yaml") > 0
    assert loaded(tmp_path, examples).warnings == ()


@pytest.mark.parametrize(
    ("name", "files", "good", "bad"),
    [
        (
            "card",
            "cards/*.yaml",
            "{kind: python, description: d, entry: 'a:b', tools: x}",
            "{description: d, model: m}",
        ),
        ("policy", "policies/*.yaml", "match: {groups: a}", "run: {max_cost_usd: null}"),
        ("settings", "isthmus.yaml", "prices: {m: {input: 0, output: 0.5}}", "limits: {parts: 0}"),
    ],
)
def test_an_editor_accepts_the_starters_and_marks_a_mistake(name, files, good, bad):
    schema = json_schemas(card_classes())[name]
    Draft202012Validator.check_schema(schema)
    validator, yaml = Draft202012Validator(schema), YAML(typ="safe")
    for source in (good, *ROOT.glob(files)):
        validator.validate(yaml.load(source))
    assert not validator.is_valid(yaml.load(bad))
