"""Cutting text into the terms that are indexed and looked up. Both engines are given the same ones.

Letter case and accents are dropped. A script that is written without spaces has no words to find, so each of its short
runs of characters is a term, and a search asks for all the longest ones in what was typed.
"""

from __future__ import annotations

from collections.abc import Iterator

import regex

from isthmus.gateway.unicode import normalised

LONGEST = 64
"""Characters of a word that count."""

_SYLLABIC = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Bopomofo}\p{Yi}]&&[\p{L}\p{Nl}]]"
_ALPHABETIC = r"[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&[\p{L}\p{M}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_SYLLABIC}--{_ALPHABETIC}]"
_TOKEN = regex.compile(
    rf"(?P<syllabic>{_SYLLABIC}+)|(?P<alphabetic>{_ALPHABETIC}+)|(?P<word>{_LETTER}+)|\p{{So}}", regex.VERSION1
)
_RUN_LENGTHS = {"syllabic": 2, "alphabetic": 3}
_UNSEEN = regex.compile(
    r"[[\p{Mn}&&[\u0300-\u036f\p{scx=Hebrew}\p{scx=Arabic}]]\u0640\u02bc\p{Cf}\p{Variation_Selector}]", regex.VERSION1
)
"""Accents, vowel points and invisible characters, which people leave out when they search."""
_PLAIN = str.maketrans({"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe"})
"""Letters that Unicode does not take apart."""
_DIGIT = regex.compile(r"\d")
_JOINERS = frozenset("-.,:/_")


def indexed(text: str) -> Iterator[str]:
    """The terms by which `text` can be found. Some may come twice."""
    return _terms(text, shorter_runs=True)


def sought(text: str) -> Iterator[str]:
    """The terms that a text must have to be found by `text`."""
    return _terms(text, shorter_runs=False)


def _terms(text: str, *, shorter_runs: bool) -> Iterator[str]:
    for piece in dict.fromkeys(text.split()):
        if piece.isascii() and piece.isalnum():
            yield piece[:LONGEST].lower()
        else:
            yield from _tokens(_folded(piece), shorter_runs)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    apart = normalised("NFKD", normalised("NFKD", text).casefold())
    return normalised("NFC", _UNSEEN.sub("", apart).translate(_PLAIN))


def _tokens(piece: str, shorter_runs: bool) -> Iterator[str]:
    """Neighbouring parts of a number or an id are also a term together, so that 12.5 is not found in 5.12."""
    number, number_end = "", -2
    for token in _TOKEN.finditer(piece):
        if length := _RUN_LENGTHS.get(token.lastgroup or ""):
            yield from _runs(token[0], length, shorter_runs)
            continue
        word = token[0][:LONGEST]
        yield word
        if _DIGIT.search(word):
            if token.start() == number_end + 1 and piece[number_end] in _JOINERS:
                yield f"{number}.{word}"
            number, number_end = word, token.end()


def _runs(characters: str, longest: int, shorter_too: bool) -> Iterator[str]:
    longest = min(longest, len(characters))
    lengths = range(1 if shorter_too else longest, longest + 1)
    for start in range(len(characters)):
        yield from (characters[start : start + length] for length in lengths if start + length <= len(characters))
