"""Parses code, and finds its syntax errors: one for each mistake, as nearly as a parser can tell."""

from __future__ import annotations

import ast
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from isthmus.gateway.errors import Stopped

Family = Literal["script", "python"]
"""JavaScript and TypeScript are one family, so that a review does not depend on which of them a label names."""

_GRAMMARS = {
    "javascript": tree_sitter_javascript.language,
    "typescript": tree_sitter_typescript.language_typescript,
    "tsx": tree_sitter_typescript.language_tsx,
    "python": tree_sitter_python.language,
}
_READ_BYTES = 4096
# Sound code parses many times faster than this allows, but recovering from dense errors takes quadratic time.
_PARSE_SECONDS, _PARSE_SECONDS_PER_BYTE = 2, 5e-6
# TypeScript that its grammar has yet to learn: variance (`<in out T>`) and `export type *`.
_NEWER_TYPESCRIPT = re.compile(
    rb"(?<=[<,\s])(?:in out|in|out)(?= [A-Z]\w*(?:[,>]| =| extends ))|(?<=export )type(?= \*)"
)
# It also stumbles on arrays of `import("a").B<C>`, which read the same with a name in the place of the import.
_IMPORT_TYPE = re.compile(rb"""\bimport\(["'][^"'\n]*["']\)(?=\.)""")
_FILENAME = "isthmus-code-under-review"
_NEWER_PYTHON = ("type_parameter", "type_alias_statement", "interpolation", "except_clause")


@dataclass(frozen=True)
class Parsed:
    """A syntax tree and its errors."""

    family: Family
    source: bytes
    root: Node
    errors: list[tuple[int, str]]
    """Each with its line."""

    def text(self, node: Node | None) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace") if node else ""


def parse(code: str, family: Family) -> Parsed:
    source = code.encode(errors="replace")
    if family == "python":
        root = _tree(source, "python")
        return Parsed(family, source, root, _python_errors(source, root))
    roots = []
    for grammar in ("typescript", "javascript", "tsx"):
        root = _tree(source, grammar)
        if not root.has_error:
            return Parsed(family, source, root, [])
        roots.append(root)
    older = _NEWER_TYPESCRIPT.sub(lambda found: b" " * len(found[0]), source)
    older = _IMPORT_TYPE.sub(lambda found: b"_" * len(found[0]), older)
    if older != source:
        roots += (_tree(older, grammar) for grammar in ("typescript", "tsx"))
    if sound := [root for root in roots if not root.has_error]:
        return Parsed(family, source, sound[0], [])
    root = min(roots, key=_damage)
    return Parsed(family, source, root, _errors(source, root))


def walk(root: Node) -> Iterator[Node]:
    """In source order, at any depth."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def last_line_of(node: Node) -> int:
    return node.end_point[0] + 1


@cache
def _language(grammar: str) -> Language:
    return Language(_GRAMMARS[grammar]())


def _tree(source: bytes, grammar: str) -> Node:
    deadline = time.thread_time() + _PARSE_SECONDS + len(source) * _PARSE_SECONDS_PER_BYTE

    # The parser holds the interpreter's lock. Feeding it from Python gives other threads their turns.
    def read(start: int, _: object) -> bytes:
        return source[start : start + _READ_BYTES] if time.thread_time() < deadline else b""

    tree = Parser(_language(grammar)).parse(read)
    if time.thread_time() >= deadline:
        raise Stopped("error", "This has too many syntax errors to be parsed. Check that it is source code.")
    return tree.root_node


def _faults(root: Node) -> Iterator[Node]:
    """The innermost broken nodes, in source order."""
    pending = [root]
    while pending:
        node = pending.pop()
        broken = [child for child in node.children if child.has_error]
        pending += reversed(broken)
        if not broken:
            yield node


def _damage(root: Node) -> tuple[int, int]:
    """The grammar that gets furthest before it stumbles is the one that the code was written in."""
    faults = list(_faults(root))
    return -line_of(_culprit(faults[0])), len(faults)


def _culprit(fault: Node) -> Node:
    """An error node starts with all that was understood before the mistake, so its end is the nearer."""
    return fault.children[-1] if fault.children else fault


def _errors(source: bytes, root: Node) -> list[tuple[int, str]]:
    """One for each broken top-level statement. After a mistake, wreckage is ignored until the parser has recovered."""
    lines = source.split(b"\n")
    errors: dict[int, str] = {}
    recovered = True
    statements = [node for node in root.children if node.type != "comment"]
    for node in [root] if root.is_error or not any(node.has_error for node in statements) else statements:
        whole = not node.is_error and node.start_point[1] == 0
        if node.has_error and (not errors or (recovered and whole)):
            fault = next(_faults(node))
            line = min(line_of(_culprit(fault)), len(lines))
            near = " ".join(lines[line - 1].decode(errors="replace").replace("`", "'").split())[:60]
            missing = f": missing {fault.type!r}" if fault.is_missing and fault.type != "`" else ""
            errors.setdefault(line, f"Syntax error{missing} near `{near}`." if near else f"Syntax error{missing}.")
        if node.has_error:
            recovered = whole and last_line_of(node) == line_of(node)
        elif whole:
            recovered = True
    return list(errors.items())


def _python_errors(source: bytes, root: Node) -> list[tuple[int, str]]:
    """Python's own parser has the last word, since the grammar forgives bad indentation and Python 2.

    It stops at the first mistake, and may be older than the code, so the grammar covers for it in those cases.
    """
    guessed = _errors(source, root) if root.has_error else []
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        ast.parse(source.decode(), _FILENAME)
    except SyntaxError as error:
        line = error.lineno or 1
        if not isinstance(error, IndentationError) and not guessed and _may_be_newer(root, line):
            return []
        return [(line, f"Syntax error: {error.msg.rstrip('.')}."), *(later for later in guessed[1:] if later[0] > line)]
    except (ValueError, RecursionError, MemoryError, SystemError):
        return guessed
    return []


def _may_be_newer(root: Node, line: int) -> bool:
    return any(
        line_of(node) <= line <= (last_line_of(node) if node.type == "interpolation" else line_of(node))
        for node in walk(root)
        if node.type in _NEWER_PYTHON
    )
