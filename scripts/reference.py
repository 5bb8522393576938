"""Writes schemas/ and docs/reference/ from the models. Run it after changing a key or its description."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from isthmus.gateway.home import document
from isthmus.gateway.home.schemas import json_schemas
from isthmus.wiring.kinds import BUILT_IN

ROOT = Path(__file__).resolve().parent.parent

Schema = dict[str, Any]

NOTICE = "<!-- Written by scripts/reference.py from the models. Edit those, not this page. -->"
TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "`true`, `false`"}

CARDS = """\
# Cards

A card is one file in `cards/` that describes one agent. [schemas/card.json](../../schemas/card.json) gives an editor
the same keys. [Settings](settings.md#how-files-are-read) says how files are read and reloaded.

```yaml
# cards/summary.yaml
kind: claude
description: Summarises a document in five lines.
model: claude-sonnet-5-6
system: Summarise what you are given in at most five lines.
```

A card can call only the cards that it names, and never in a circle. Secrets are not written in cards: a key that ends
in `_env` names an environment variable. Relative paths start at the card's folder.
"""

POLICIES = """\
# Policies

A policy is one file in `policies/`, named by the file's name without its extension. Every key is optional, but a policy
that sets nothing is an error. [schemas/policy.json](../../schemas/policy.json) gives an editor the same keys, and
`isthmus explain AGENT` shows which line decides each value.

```yaml
# policies/interns.yaml
match: {groups: [interns]}
run: {max_cost_usd: 0.10}
budgets:
  - {per: caller, period: day, max_cost_usd: 2}
```

## How policies combine

Every matching policy applies, and the strictest wins: the lowest number, the models that are in every list, the
earliest word in the table below, and every budget, rate, `allow`, approval, guard prompt and screen. Adding a file
never loosens what another file set.

To loosen, name the other policy. Where both match, the keys that this one sets replace that one's:

```yaml
# policies/research.yaml
match: {groups: [research]}
overrides: [default]
run: {max_cost_usd: 5}
```

- Keys under `run`, `rate` and `guard` are replaced one by one. `allow`, `deny`, `budgets`, `models` and `approval` are
  each replaced whole, so `budgets: []` lifts the other policy's budgets, and only `deny: false` lifts `deny: true`.
- `overrides` is not inherited. If `c` overrides `b` and `b` overrides `a`, then `c` leaves `a` alone.
- `isthmus check` warns of a value that can never take effect, and names the `overrides` that would make it.
- Globs are case-sensitive. An entry of `match.agents` that fits no card is an error, so that a typo cannot leave an
  agent without its limits. To delete a card, take it out of the policies too.

## Child tasks

A run is a task and all the tasks under it. The root's `run` limits govern it all.

| Key | For a child |
|---|---|
| `run` | Limited further only by policies whose `match.agents`, `match.arguments` or `match.hints` selects it |
| `run.unmetered` | `deny`, if its parent's or any matching policy's is |
| `guard` | The strictest of its parent's and those same policies' |
| `budgets`, `models` | Its parent's, and those of every policy that matches it |
| `allow`, `deny`, `approval` | Those of every policy that matches it, and its parent's `approval.self: false` |
| `rate` | Not applied |

An edit applies to runs under way. A running agent that its caller may no longer use ends with `stop_reason: denied` at
its next child or model call, even if it catches the error. An agent that called it sees a child that failed so.
"""

SETTINGS = """\
# Settings

`isthmus.yaml`, at the top of the home, is optional, and so is every key in it.
[schemas/settings.json](../../schemas/settings.json) gives an editor the same keys.

```yaml
# isthmus.yaml
public_url: https://agents.example.com
prices:
  my-local-model: {input: 0, output: 0}
```
"""

READING = f"""\
## How files are read

This holds for cards and policies too. `isthmus check` lists every problem with its file and line.

| Written | Read as |
|---|---|
| UTF-8, UTF-16, a byte order mark, any line ending, a leading `---`, `.yml` | The same |
| `Block`; `yes`, `no`, `on`, `off`; `"0.50"`; one name where a list is expected | What was meant |
| `$0.50`, `0,50`, `200,000`, a tab as indentation, curly quotes round a name | An error that gives the right spelling |
| An unknown or repeated key, a negative number, a key with no value | An error |
| YAML in a subfolder, or with a name such as `default.yaml.txt` | Not read, with a warning |
| Names that start with a dot, and editors' backups | Not read |

A file may have {document.MAX_BYTES // 2**20} MiB, {document.MAX_DEPTH} levels of nesting and, with its aliases \
expanded, {document.MAX_VALUES:,} values and {document.MAX_CHARACTERS:,} characters.

A running gateway looks at the files twice a second, and takes an edit once they have been still for 0.8 s: all of it,
or none. If there is an error, it logs that and keeps the last good set. A program that pauses for longer halfway
through a file should write under a name that starts with a dot and then rename it: half a file can be valid YAML.
"""


def rows(section: Schema, definitions: Schema, prefix: str = "", either: bool = False) -> Iterator[str]:
    """With `either`, the section is one of several alternatives, so none of its keys is required as such."""
    for key, field in section["properties"].items():
        if key == "kind":
            continue
        many = "anyOf" in field
        value = field["anyOf"][1] if many else field
        name, suffix = prefix + key, "[]." if many else "."
        entries = value.get("additionalProperties") or next(iter(value.get("patternProperties", {}).values()), None)
        if isinstance(entries, dict) and "$ref" in entries:
            value, suffix = entries, ".NAME."
        if "enum" in value:
            kind = ", ".join(f"`{word}`" for word in value["enum"])
        elif "not" in value and not many:
            kind = "a single value"
        else:
            kind = "list" if many else TYPES.get(value.get("type", ""), "mapping")
        default = f"`{json.dumps(field['default']).strip(chr(34))}`" if "default" in field else ""
        required = "required" if key in section.get("required", ()) and not either else ""
        yield f"| `{name}` | {kind} | {required or default} | {field['description']} |"
        for branch in value.get("oneOf", [value]):
            if "$ref" in branch:
                yield from rows(
                    definitions[branch["$ref"].rpartition("/")[2]], definitions, name + suffix, "oneOf" in value
                )


def table(title: str, lines: list[str], lead: str = "") -> str:
    head = ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join([f"## {title}", "", *([lead, ""] if lead else []), *head, *lines, ""])


def card_tables(schema: Schema) -> list[str]:
    definitions = schema["$defs"]
    kinds = [definitions[branch["$ref"].rpartition("/")[2]] for branch in schema["anyOf"]]
    listed = [list(rows(kind, definitions)) for kind in kinds]
    shared = [row for row in listed[0] if all(row in other for other in listed)]
    names = [f"`{kind['properties']['kind']['const']}`" for kind in kinds]
    first = f"| `kind` | {', '.join(names)} | required | What runs. |"
    return [table("Every card", [first, *shared])] + [
        table(name, [row for row in own if row not in shared], kind["description"])
        for name, kind, own in zip(names, kinds, listed, strict=True)
    ]


def generated() -> dict[Path, str]:
    schemas = json_schemas({name: spec.card for name, spec in BUILT_IN.items()})
    policy, settings = schemas["policy"], schemas["settings"]
    pages = {
        "cards": [CARDS, *card_tables(schemas["card"])],
        "policies": [POLICIES, table("Keys", list(rows(policy, policy["$defs"])))],
        "settings": [SETTINGS, table("Keys", list(rows(settings, settings["$defs"]))), READING],
    }
    files = {ROOT / "schemas" / f"{name}.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
    for name, parts in pages.items():
        files[ROOT / "docs" / "reference" / f"{name}.md"] = "\n".join([NOTICE + "\n", *parts])
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
