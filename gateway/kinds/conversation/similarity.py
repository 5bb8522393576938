"""How alike two texts are, and whether one says anything at all."""

import re
from itertools import pairwise

Phrases = frozenset[tuple[str, str]]

ONE_VOICE = 0.7
"""From this similarity on, two members' prompts or turns are too alike."""

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_YIELDING = re.compile(
    r"\b(?:i (?:(?!not|never)\w+ )?(?:defer|agree|concur|insist)|defer to|(?:up|over|back|that|this|it) to you"
    r"|after you|you (?:\w+ )?(?:decide|go first)|your (?:call|turn|lead|judge?ment)|what do you think|go ahead"
    r"|(?:whatever|as) you (?:think|say|prefer|wish)|nothing (?:\w+ )?to add|no further|thanks?|sounds good"
    r"|(?:good|great|excellent) points?|you(?:'re| are) (?:right|welcome))\b"
    r"|我?(?:完全)?(?<!不)同意|谢谢你?|你来?决定|听你的|我?没有补充"
)
_COURTESY = re.compile(
    r"\b(?:i|m|ll|you|your|my|me|we|a|an|the|this|that|it|s|is|are|to|on|of|for|with|and|so|no|yes|have|has|will|here"
    r"|please|really|completely|fully|entirely|absolutely|happy|leave|best|very|much|too|well|said|what|everything"
    r"|expertise|judge?ment|colleague|analysis|assessment|view|points?|thoughts?|comments?|feedback|matter|one)\b"
)
_OBJECTION = re.compile(r"\d|\b(?:but|however|except|unless|not)\b|但")
_LONGEST_YIELD = 300
_STRAY_WORDS = 2
_SAMPLES, _SAMPLE = 16, 2_000
"""A longer text is compared by this many stretches, of this many characters."""


def phrases(text: str) -> Phrases:
    """Pairs of neighbouring words. A text of one word, or of none, is its own phrase."""
    if len(text) > _SAMPLES * _SAMPLE:
        starts = (number * (len(text) - _SAMPLE) // (_SAMPLES - 1) for number in range(_SAMPLES))
        text = " ".join(text[start : start + _SAMPLE] for start in starts)
    words = _WORD.findall(text.casefold())
    return frozenset(pairwise(words) if len(words) > 1 else [("".join(words) or text.strip(), "")])


def similarity(one: Phrases, other: Phrases) -> float:
    return len(one & other) / max(len(one), len(other))


def defers(text: str) -> bool:
    """Whether a turn only thanks, agrees or passes the turn on. It knows English and some Chinese."""
    if len(text) > _LONGEST_YIELD or _OBJECTION.search(text := text.casefold()):
        return False
    rest, yields = _YIELDING.subn(" ", text)
    return not text.strip() or (yields > 0 and len(_WORD.findall(_COURTESY.sub(" ", rest))) <= _STRAY_WORDS)
