"""What an agent's source shows that it uses, read without running it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_READERS = ("os.getenv", "getenv", "os.environ.get", "environ.get")
_WORD = re.compile(r"[\w./-]+")


@dataclass(frozen=True)
class Import:
    """One name that an `import` statement brings in."""

    parts: tuple[str, ...]
    level: int = 0
    """How many dots come before it."""
    optional: bool = False
    """It is inside a `try`, or only for a type checker."""


@dataclass
class Uses:
    """The modules that a file imports, the variables that it reads, and the texts in it that may name files."""

    imports: list[Import] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


def python_uses(source: bytes) -> Uses:
    """Raises `SyntaxError` or `ValueError`."""
    tree = ast.parse(source)
    uses = Uses(list(_imports(tree, optional=False)))
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=str(text)):
                uses.texts.add(text)
            case ast.JoinedStr(values=pieces):
                uses.texts.add("".join(str(each.value) if isinstance(each, ast.Constant) else "*" for each in pieces))
            case ast.Subscript(value=mapping, slice=ast.Constant(value=str(name)), ctx=ast.Load()):
                if ast.unparse(mapping) in ("os.environ", "environ"):
                    uses.variables.add(name)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function) in _READERS:
                    uses.variables.add(name)
                elif ast.unparse(function).endswith("import_module") and not name.startswith("."):
                    uses.imports.append(Import(tuple(name.split(".")), optional=True))
    return uses


def script_uses(source: bytes) -> Uses:
    """For any other language. JavaScript may leave out a module's extension."""
    words = {word for word in _WORD.findall(source.decode(errors="replace")) if "." in word or "/" in word}
    return Uses(texts=words | {f"{word}.js" for word in words})


def _imports(node: ast.AST, *, optional: bool) -> Iterator[Import]:
    match node:
        case ast.Import(names=names):
            yield from (Import(tuple(each.name.split(".")), 0, optional) for each in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            start = module.split(".") if module else []
            yield from (Import((*start, each.name), level, optional) for each in names)
        case ast.Try(handlers=[_, *_]):
            optional = optional or any(map(_catches_import_errors, node.handlers))
        case ast.If(test=test):
            optional = optional or "TYPE_CHECKING" in ast.unparse(test)
    for child in ast.iter_child_nodes(node):
        yield from _imports(child, optional=optional)


def _catches_import_errors(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(re.search("ImportError|ModuleNotFoundError", ast.unparse(handler.type)))
