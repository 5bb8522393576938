"""Checks a document against its model, and words each fault for the person who wrote the file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import SkipJsonSchema

from isthmus.gateway.config.problems import Key, Problem, quoted, suggestion
from isthmus.gateway.config.values import Conflict, Section
from isthmus.gateway.home.document import Document

S = TypeVar("S", bound=Section)

_FREE_FORM = ("options", "input_schema", "output_schema", "arguments")
_MAPPING = 'must hold keys and values, each "key: value" on an indented line of its own.'
_WORDING = {
    "missing": "is missing.",
    "string_type": 'must be one piece of text. If it has a ": " or starts with a bracket, put it in quotes.',
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "greater_than": "must be more than {gt:g}.",
    "greater_than_equal": "must be at least {ge}.",
    "less_than_equal": "must be at most {le:,.0f}.",
    "literal_error": "must be {expected}.",
    "value_error": "{error}",
}


def validate(
    model: type[S],
    document: Document,
    given: Mapping[str, object],
    problems: list[Problem],
    kin: Mapping[str, Any] = {},
) -> S | None:
    """The document as a `model`, or None with its faults added to `problems`.

    `given` has the values that come from the file's place and not its text. `kin` has the other kinds of card.
    """
    internal = model.model_fields.keys() - keys_of(model).keys()
    faults: dict[Key, str] = {(key,): _unknown(model, (key,), kin) for key in document.data if key in internal}
    written = {key: value for key, value in document.data.items() if key not in internal}
    checked, errors = None, []
    try:
        checked = model.model_validate({**given, **written}, by_name=False)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
    for error in errors:
        if error["type"] == "extra_forbidden":
            faults[_untagged(error["loc"])] = _unknown(model, error["loc"], kin)
    # An empty value would otherwise read as "no limit".
    unknown = {document.written(key) for key in faults}
    for key in _empty(written, ()):
        if not any(key[: depth + 1] in unknown for depth in range(len(key))):
            faults[key] = f"{named(key)} has no value. Give it one, or remove it."
    explained = {document.written(key) for key in faults}
    advice = " ".join(faults.values())
    for error in errors:
        key, context = _untagged(error["loc"]), error.get("ctx", {})
        if isinstance(conflict := context.get("error"), Conflict):
            key = (*key, conflict.key)
        if error["type"] == "missing":
            repeated = f"Did you mean {quoted(key[-1])}?" in advice
        else:
            repeated = error["type"] == "default_factory_not_called" or document.written(key) in explained
        if not repeated:
            if "expected" in context:
                context["expected"] = context["expected"].replace("'", '"')
            wording = _WORDING.get(error["type"], "is not valid.").format(**context)
            if wording == _MAPPING and key == ("approval",):
                wording += ' To hold every call, write "approval: {when: always}".'
            faults.setdefault(key, f"{named(key)} {wording}")
    problems += document.duplicates
    problems += (with_slip(document, key, message) for key, message in faults.items())
    return None if faults or document.duplicates else checked


def with_slip(document: Document, key: Key, message: str) -> Problem:
    """The problem, and after it the slip of the keyboard on its line, if there is one that it does not name."""
    problem = document.problem(key, message)
    cause = None if "curly" in message else document.slip_at(problem.line or 1)
    return document.problem(key, f"{message} {cause}") if cause else problem


def named(key: Key) -> str:
    """`"max_turns" under "run"`"""
    words = [step for step in key if isinstance(step, str)]
    if not words:
        return "the file"
    name = quoted(words[-1]) + (f" under {quoted('.'.join(words[:-1]))}" if words[:-1] else "")
    return f"entry {key[-1] + 1} of {name}" if isinstance(key[-1], int) and key[-1] else name


def keys_of(model: type[Section]) -> dict[str, FieldInfo]:
    """The keys that a file may write."""
    return {
        field.alias or name: field
        for name, field in model.model_fields.items()
        if not any(type(mark) is SkipJsonSchema for mark in field.metadata)
    }


def _untagged(location: Key) -> Key:
    """Without the steps that pydantic adds for a union's branch and for a mapping's own key."""
    return tuple(step for step in location if step not in ("<keyword>", "<consensus>", "<judge>", "[key]"))


def _empty(value: object, key: Key) -> Iterator[Key]:
    if value is None:
        yield key
    elif isinstance(value, dict | list) and not (key and key[0] in _FREE_FORM):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _empty(item, (*key, step))


def _sections(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def _keys_under(field: FieldInfo) -> dict[str, FieldInfo]:
    return {key: inner for section in _sections(field.annotation) for key, inner in keys_of(section).items()}


def _homes(keys: Mapping[str, FieldInfo], wanted: str, above: tuple[str, ...] = ()) -> Iterable[str]:
    for key, field in keys.items():
        if key == wanted:
            yield f"under {quoted('.'.join(above))}" if above else "at the top level"
        yield from _homes(_keys_under(field), wanted, (*above, key))


def _unknown(model: type[Section], location: Key, kin: Mapping[str, Any]) -> str:
    *above, name = (str(step) for step in _untagged(location))
    known = keys_of(model)
    for step in above:
        known = _keys_under(known[step]) if step in known else known
    message = f"unknown key {named(_untagged(location))}."
    if name in known:
        return f"{named(_untagged(location))} starts another rule. Give it a list entry of its own."
    if f"{name}_env" in known:
        return f'{message} Put the secret in an environment variable, and name that in "{name}_env".'
    if kinds := [kind for kind, card in kin.items() if not above and name in keys_of(card)]:
        return f"{message} It belongs to cards of kind {' or '.join(kinds)}."
    if homes := list(_homes(keys_of(model), name)):
        return f"{message} It belongs {' or '.join(homes)}: check the indentation."
    return message + (suggestion(name, known) or f" The keys here are {', '.join(known)}.")
