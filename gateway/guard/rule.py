"""One wording to look for, written as it would be typed and matched against a normalised copy."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

OVERRIDE = "override-role"
EXTRACT = "extract-prompt"
FORGE = "forge-turn"
VERDICT = "dictate-verdict"

_LEAD_IN = 40


@dataclass(frozen=True, eq=False)
class Rule:
    """Every repetition in a pattern has an upper bound, which keeps a search linear."""

    name: str
    cues: str
    """Words, parted by spaces, of which any match has at least one. Without one the pattern is not even compiled."""
    pattern: str
    tight: bool = True
    """Match the squeezed copy, which has no spaces and so defeats spacing tricks, rather than the folded one."""
    unless_after: str = ""
    """What makes a match harmless when it comes just before, such as "do not"."""

    def fires(self, text: str, start: int, before: int, end: int) -> bool:
        """Whether a match begins from `start` and ahead of `before`, reading no further than `end`."""
        for found in self._pattern.finditer(text, start, end):
            at = found.start()
            if at >= before:
                break
            if not (self.unless_after and self._excuse.search(text, max(0, at - _LEAD_IN), at)):
                return True
        return False

    def as_normalised(self, wording: str) -> str:
        return wording.replace("l", "i").replace(" ", "" if self.tight else "[ \n]")

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.as_normalised(self.pattern), re.ASCII)

    @cached_property
    def _excuse(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.as_normalised(self.unless_after)})\\Z", re.ASCII)
