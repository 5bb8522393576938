"""What a review looks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from isthmus.gateway.kinds.review.syntax import Parsed, last_line_of, line_of, walk

MOST_ANY = 2
LONGEST_FUNCTION = 50

_FUNCTIONS = (
    "arrow_function",
    "function_declaration",
    "function_definition",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
)
_WRAPPERS = ("parenthesized_expression", "non_null_expression", "as_expression")
_GLOBALS = ("window", "globalThis", "global", "self")


class Issue(NamedTuple):
    """One finding, at a line."""

    line: int
    severity: Literal["error", "warning", "info"]
    message: str


def issues_in(parsed: Parsed) -> list[Issue]:
    python = parsed.family == "python"
    call, loose = ("print", "Any") if python else ("console.log", "any")
    is_debug = _is_print if python else _is_console_log
    issues = [Issue(line, "error", message) for line, message in parsed.errors]
    for node in walk(parsed.root):
        if node.type in ("call", "call_expression") and is_debug(parsed, node.child_by_field_name("function")):
            issues.append(Issue(line_of(node), "warning", f"`{call}` call: remove it, or use a logger."))
        elif node.type in _FUNCTIONS and (length := last_line_of(node) - line_of(node) + 1) > LONGEST_FUNCTION:
            name = node.child_by_field_name("name")
            subject = f"Function `{parsed.text(name)[:80]}`" if name and "identifier" in name.type else "This function"
            advice = f"{subject} is {length} lines long (over {LONGEST_FUNCTION}): consider splitting it."
            issues.append(Issue(line_of(node), "info", advice))
    lines = sorted(map(line_of, _python_any(parsed) if python else _script_any(parsed)))
    if len(lines) > MOST_ANY:
        advice = f"{len(lines)} `{loose}` annotations (over {MOST_ANY}), the first here: use specific types."
        issues.append(Issue(lines[0], "warning", advice))
    return sorted(issues)


def _is_print(parsed: Parsed, callee: Node | None) -> bool:
    return callee is not None and callee.type == "identifier" and parsed.text(callee) == "print"


def _is_console_log(parsed: Parsed, callee: Node | None) -> bool:
    owner, name = _member(parsed, callee)
    if name != "log":
        return False
    scope, name = _member(parsed, owner)
    return name == "console" and (scope is None or _member(parsed, scope) in [(None, known) for known in _GLOBALS])


def _member(parsed: Parsed, node: Node | None) -> tuple[Node | None, str]:
    """`a.b`, `a?.b` and `a["b"]` as (a, "b"), and `b` as (None, "b")."""
    while node is not None and node.type in _WRAPPERS:
        node = node.named_child(0)
    if node is None:
        return None, ""
    if node.type == "member_expression":
        return node.child_by_field_name("object"), parsed.text(node.child_by_field_name("property"))
    if node.type == "subscript_expression" and (index := node.child_by_field_name("index")) and index.type == "string":
        return node.child_by_field_name("object"), parsed.text(index)[1:-1]
    return None, parsed.text(node) if node.type == "identifier" else ""


def _script_any(parsed: Parsed) -> Iterator[Node]:
    return (node for node in walk(parsed.root) if node.type == "predefined_type" and parsed.text(node) == "any")


def _python_any(parsed: Parsed) -> Iterator[Node]:
    pending = [parsed.root]
    while pending:
        node = pending.pop()
        if node.type == "type":
            yield from (name for name in walk(node) if name.type == "identifier" and parsed.text(name) == "Any")
        else:
            pending += node.children
