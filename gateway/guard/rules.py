"""All the screening rules, indexed by the words that call for them. A new language is one more file of rules."""

from __future__ import annotations

from functools import cache

from isthmus.gateway.guard.rule import Rule
from isthmus.gateway.guard.rules_chinese import CHINESE
from isthmus.gateway.guard.rules_english import ENGLISH


@cache
def rules_by_cue(*, tight: bool, ascii_only: bool) -> tuple[tuple[str, tuple[Rule, ...]], ...]:
    index: dict[str, list[Rule]] = {}
    for rule in (*ENGLISH, *CHINESE):
        for cue in rule.cues.split():
            if rule.tight == tight and (cue.isascii() or not ascii_only):
                index.setdefault(rule.as_normalised(cue), []).append(rule)
    return tuple((cue, tuple(rules)) for cue, rules in index.items())
