"""How alike two texts are, and whether one says anything at all."""

import re
from itertools import pairwise

Phrases = frozenset[tuple[str, str]]

ONE_VOICE = 0.7
"""From this similarity on, two members' prompts or turns are too alike."""

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_CLAUSE_END = re.compile(r"[.!?,;\n\u2014\u3002\uff0c\uff01]")
_YIELDING = re.compile(
    r"\b(?:i (?:\w+ )?(?:defer|agree|concur)|defer to|(?:up|over|back) to you|after you"
    r"|you (?:\w+ )?(?:decide|go first)"
    r"|your (?:call|turn|lead|judge?ment)|what do you think|(?:whatever|as) you (?:think|say|prefer|wish)|go ahead"
    r"|nothing (?:\w+ )?to add|no further|thanks?|sounds good|(?:good|great) point|i insist|leave (?:it|this|that) to"
    r"|you(?:'re| are) (?:right|welcome))\b|同意|谢谢|你决定|听你的|没有补充"
)
_LONGEST_YIELD = 300
_FILLER_WORDS = 3
_YIELDING_WORDS = 12


def phrases(text: str) -> Phrases:
    """Pairs of neighbouring words. A text of one word, or of none, is its own phrase."""
    words = _WORD.findall(text.casefold())
    return frozenset(pairwise(words) if len(words) > 1 else [("".join(words) or text.strip(), "")])


def similarity(one: Phrases, other: Phrases) -> float:
    return len(one & other) / max(len(one), len(other))


def defers(text: str) -> bool:
    """Whether a turn only thanks, agrees or hands the floor on. It knows English and some Chinese."""
    if len(text) > _LONGEST_YIELD or any(character.isdigit() for character in text):
        return False
    clauses = [(clause, len(_WORD.findall(clause))) for clause in _CLAUSE_END.split(text.casefold())]
    rest = sum(size for clause, size in clauses if size > _YIELDING_WORDS or not _YIELDING.search(clause))
    return not text.strip() or (rest <= _FILLER_WORDS and _YIELDING.search(text.casefold()) is not None)
