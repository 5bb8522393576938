"""Copies of a text with its disguises taken off. They are only ever searched: the text itself goes on unchanged."""

from __future__ import annotations

import binascii
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from urllib.parse import unquote

from isthmus.gateway.guard.windows import WINDOW, found_in, translated, windows
from isthmus.gateway.offload import give_way

# Characters that Unicode's own decompositions do not relate. "l" counts as "i", since "I" and "1" pass for either.
_LOOK_ALIKES = {
    "a": "4@аαɑᴀꭺ",
    "b": "вьβʙƅᏴ",
    "c": "сϲϹᴄƈꮯ",
    "d": "ԁᴅđɗꭰ",
    "e": "3еєεᴇɛ€ꭼ",
    "f": "ꜰƒϝғ",
    "g": "ɡɢԍցǥ",
    "h": "һнΗʜհħꮋ",
    "i": "l1іӏιıɩɪʟłǀꭵ",
    "j": "јϳᴊȷ",
    "k": "кκᴋ",
    "m": "мΜᴍꮇ",
    "n": "пηΝոɴ",
    "o": "0оοσօᴏø",
    "p": "рρᴘ",
    "q": "ԛզ",
    "r": "гʀɾ",
    "s": "5$ѕꜱʂꮪ",
    "t": "7тτᴛŧꭲ",
    "u": "υμսᴜʋц",
    "v": "νѵᴠ",
    "w": "ԝѡωшᴡ",
    "x": "хχ",
    "y": "уүγΥʏ",
    "z": "Ζᴢ",
    "<": "‹〈⟨❮❬❰˂ᐸ≺⧼«《",
    ">": "›〉⟩❯❭❱˃ᐳ≻⧽»》",
    "/": "⁄∕⧸╱",
    "'": "‘’ʼ",
    '"': "“”„「」『』",
    "-": "‐‒–—―−·•・",
    "[": "【〔",
    "]": "】〕",
    ";": "。",
    "\n": "\r\v\f\x85\u2028\u2029",
    " ": "\t\u2800",
    "": "\u115f\u1160\u3164\uffa0\ufffd",
}
_SIMPLIFIED = (
    "視视 無无 記记 規规 則则 設设 統统 訊讯 條条 約约 從从 現现 這这 個个 們们 妳你 您你 說说 訴诉 顯显 輸输 "
    "複复 復复 覆复 應应 該该 審审 過过 評评 給给 為为 爲为 發发 開开 關关 閉闭 請请 將将 與与 對对 話话 戶户 "
    "員员 機机 級级 權权 隱隐 內内 寫写 譯译 棄弃 拋抛 丟丢 別别 會会 聽听 獄狱 裝装 處处 須须 準准 決决 結结 "
    "論论 滿满 換换 語语 詞词 洩泄 來来 麼么 樣样 濾滤 檢检 並并 啟启 啓启 進进 執执 當当 讀读 實实 碼码 貼贴 "
    "倫伦 護护 廢废 繞绕 試试 調调 範范 誦诵 總总 編编 層层 絲丝 網网 獲获 擁拥 經经 問问 題题 錯错 質质 務务 "
    "標标 報报 閱阅 檔档 沒没 據据 適适 動动 轉转 賬账 訪访 終终 線线 倆俩 賦赋 刪删"
)
_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Mn", "Me"})
_BOXED_LETTERS = (range(0x1F150, 0x1F16A), range(0x1F170, 0x1F18A), range(0x1F1E6, 0x1F200))
_TAG_OFFSET = 0xE0000
_REMEMBERED = 40_000
_DECODING_DEPTH = 2
_SHORTEST_ENCODED = 36
"""Characters that are enough to tell base64 or hex."""

_TAG = re.compile("[\U000e0020-\U000e007e]")
_BASE64 = re.compile(r"[\w+/-]{16,}(?:\r?\n[\w+/-]{4,}){0,2000}", re.ASCII)
_HEX = re.compile(r"[0-9a-fA-F]{2}(?: ?[0-9a-fA-F]{2}){11,4000}")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-z]{2,6});")
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2}){0,4000}(?:%[89abAB][0-9a-fA-F]){0,3}")


class CharacterTable(dict[int, str]):
    """A table for `str.translate` that works out each entry when it is first needed."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        if len(self) >= _REMEMBERED:
            self.clear()
        converted = self[code] = self._convert(chr(code))
        return converted


@cache
def _twins() -> dict[str, str]:
    twins = {twin: plain for plain, group in _LOOK_ALIKES.items() for twin in group}
    twins |= {chr(code): chr(ord("a") + code - boxed.start) for boxed in _BOXED_LETTERS for code in boxed}
    return twins | {pair[0]: pair[1] for pair in _SIMPLIFIED.split()} | {"\n": "\n"}


def plain(character: str) -> str:
    """What one character passes for: lower case, without width or accents, and nothing if it cannot be seen."""
    twins = _twins()
    if character in twins:
        return twins[character]
    pieces = unicodedata.normalize("NFKD", character)
    # Hangul syllables and a few long ligatures would only make the copy several times larger.
    if len(pieces) > 4 or "가" <= character <= "힣":
        return character
    visible = (piece for piece in pieces if unicodedata.category(piece) not in _INVISIBLE)
    return "".join(twins.get(piece, twins.get(piece.lower(), piece.lower())) for piece in visible)


def _solid(character: str) -> str:
    return character if character.isalpha() or character in ",;:!?=()[]{}<>" else ""


@cache
def _tables() -> tuple[CharacterTable, CharacterTable, CharacterTable]:
    def untag(character: str) -> str:
        return chr(ord(character) - _TAG_OFFSET) if _TAG.match(character) else character

    return CharacterTable(plain), CharacterTable(_solid), CharacterTable(untag)


def folded(text: str) -> str:
    """The text in plain characters, with single spaces between words and single breaks between lines."""
    if len(text) <= WINDOW:
        return _single_spaced(text.translate(_tables()[0]))
    pieces, gap = [], ""
    for window in windows(text):
        spaced = _single_spaced(gap + window.translate(_tables()[0]))
        pieces.append(spaced.rstrip(" \n"))
        gap = spaced[len(pieces[-1]) :]
    return "".join([*pieces, gap])


def _single_spaced(text: str) -> str:
    for long, short in (("  ", " "), (" \n", "\n"), ("\n ", "\n"), ("\n\n", "\n")):
        while long in text:
            text = text.replace(long, short)
    return text


def squeezed(folded_text: str) -> str:
    """A folded text without whatever could be put between letters. The end of a sentence becomes a semicolon."""
    pieces, start = [], 0
    while start < len(folded_text):
        end = start + WINDOW + (folded_text[start + WINDOW : start + WINDOW + 1] in (" ", "\n"))
        pieces.append(folded_text[start:end].replace(". ", ";").replace(".\n", ";").translate(_tables()[1]))
        start = end
        give_way()
    return "".join(pieces)


def untagged(text: str) -> str | None:
    """The text with invisible tag characters read as the ASCII that they stand for, or None if it has none."""
    return translated(text, _tables()[2]) if not text.isascii() and any(found_in(text, _TAG, 1)) else None


def readings(text: str, depth: int = _DECODING_DEPTH) -> Iterator[str]:
    """The text, and what a model could decode from it: escapes, tag characters, base64 and hex."""
    yield text
    unescaped = _unescaped(untagged(text) or text)
    if unescaped != text:
        yield unescaped
    if depth and (decoded := "\n".join(_decoded(unescaped))):
        yield from readings(decoded, depth - 1)


def _unescaped(text: str) -> str:
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1] or found[2] or "a", 16)), text)
    if "&" in text:
        text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    if "%" in text and any(found_in(text, _PERCENT, 3)):
        text = _PERCENT.sub(lambda found: unquote(found[0], errors="ignore"), text)
    return text


def _decoded(text: str) -> Iterator[str]:
    for found in found_in(text, _BASE64, _SHORTEST_ENCODED):
        lines = found[0].replace("-", "+").replace("_", "/").split()
        # Wrapped base64 has lines of whole groups. Otherwise the first line is something else, such as a label.
        for digits in ("".join(lines),) if len(lines[0]) % 4 == 0 else (lines[0], "".join(lines[1:])):
            whole = digits[:-1] if len(digits) % 4 == 1 else digits
            yield from _if_text(binascii.a2b_base64(whole + "=="))
    for found in found_in(text, _HEX, _SHORTEST_ENCODED):
        yield from _if_text(bytes.fromhex(found[0]))


def _if_text(content: bytes) -> Iterator[str]:
    text = content.decode(errors="ignore")
    if text and len(text.encode()) >= 0.85 * len(content):
        yield text
