"""Decides which language a piece of code is in, or that it is not one that can be reviewed."""

from __future__ import annotations

import re

from isthmus.gateway.kinds.review.syntax import Family, Parsed, parse

_LABELS: dict[str, Family] = {
    **dict.fromkeys(
        ("javascript", "js", "jsx", "mjs", "cjs", "node", "typescript", "ts", "tsx", "mts", "cts"), "script"
    ),
    **dict.fromkeys(("python", "python3", "py", "py3", "pyi", "pyw"), "python"),
}
_OTHER_LABELS = re.compile(
    r"bash|c|c#|c\+\+|cc|clojure|console|cpp|cs|csharp|css|csv|dart|diff|dockerfile|elixir|go|golang|h|haskell|hpp|html"
    r"|ini|java|json|kotlin|kt|lua|markdown|md|patch|perl|php|pl|powershell|ps1|r|rb|rs|ruby|rust|scala|scss|sh|shell"
    r"|sql|svelte|swift|toml|vue|xml|ya?ml|zig|zsh"
)
_QUOTED = re.compile(
    r"""(?s:\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)|/\*.*?(?:\*/|\Z))|`[^`]*`|"[^"\n]*"|'[^'\n]*'|//.*|#[ !].*"""
)
# Each is tried at the start of every line, with its strings and comments emptied.
_SIGNS: dict[Family, re.Pattern[str]] = {
    "script": re.compile(
        r"(const|let|var) +([\w$]+ *([=:;,]|$)|[\[{])|(async +)?function\b[ *]*[\w$]* *[(<]"
        r"|export +(default|const|let|function|class|async|interface|type|enum|\{|\*)|import\b.*\"\""
        r"|(interface|enum|class) +\w+.*\{|type +\w+.*=.*[;{]$|([\w.]+\.)?console[?!]?[.\[]|module\.exports"
        r"|[\w$.]+\(.*=>|.*( === | !== |\) => )"
    ),
    "python": re.compile(
        r"(async +)?def +\w+ *[(\[]|class +\w+(\(.*\))?:|from +[\w.]+ +import |import +[\w.]+( as \w+|(, *[\w.]+)*)$"
        r"|(if|elif|while|with|except|for)\b[^{};]*:$|(else|try|finally):$|print( *\(| +\"\")|self\.\w+"
    ),
}
_OTHER_SIGNS = re.compile(
    r"package +[\w.:]+;?$|func +[\w(]|(pub +)?fn +\w+|let +mut |use +[\w\\]+(::|\\)|impl\b.*\{|#(include|define|ifndef)"
    r"|using +[\w. ]+;|import +[\w.*]+;|((public|private|protected|static|final) +)*(void|int|char|double|bool) +\*?\w+"
    r"|public +(final +)?(class|interface) |System\.|Console\.|fmt\.|\w+!\(|\w+ := |<\?php|<!DOCTYPE|<html|end$|puts "
    r"|(fi|done|esac)$|echo |fun +\w+|val +\w+|def \w+.*[{=]$|local +\w+|(my|our) +[$@%(]"
    r"|(?i:select .* from |create table )"
)
_CODE_LIKE = re.compile(
    r"[\w\])]\(|[\w\]] *[-+*/|&]?=|;$|^(def|class|import|from|function|export|if|for|while) .*\w", re.M
)
_SIGN_LENGTH = 200


def is_other(label: str) -> bool:
    return bool(_OTHER_LABELS.fullmatch(label))


def looks_like_code(text: str) -> bool:
    return any(sign.match(line) for line in _lines(text) for sign in _SIGNS.values())


def recognise(code: str, label: str = "") -> Parsed | None:
    """`label` is a language's name or a file's extension, in lower case. It yields only to clear evidence."""
    if is_other(label):
        return None
    lines = _lines(code)
    signs = {family: sum(bool(sign.match(line)) for line in lines) for family, sign in _SIGNS.items()}
    labelled = _LABELS.get(label)
    first, second = sorted(signs, key=lambda family: (family != labelled, -signs[family]))
    plausible = bool(signs[first] or _CODE_LIKE.search("\n".join(lines)))
    if not (labelled or plausible):
        return None
    likely = parse(code, first)
    if not likely.errors:
        return likely
    if signs[second] > signs[first] or (not labelled and (signs[second] or not signs[first])):
        other = parse(code, second)
        if not other.errors:
            return other
    return likely if labelled or signs[first] > 2 * sum(bool(_OTHER_SIGNS.match(line)) for line in lines) else None


def _lines(code: str) -> list[str]:
    bare = _QUOTED.sub(lambda found: "" if found[0][0] in "/#" else '""', code)
    return [line.strip()[:_SIGN_LENGTH] for line in bare.split("\n")]
