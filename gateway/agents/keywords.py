"""`jsonschema`'s validators with a time limit, and with our own keywords where theirs are quadratic or use `re`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from jsonschema import ValidationError
from jsonschema.validators import extend
from referencing import Registry
from referencing.jsonschema import lookup_recursive_ref

from isthmus.gateway.agents.patterns import matches
from isthmus.gateway.agents.time_limit import timer
from isthmus.gateway.json import Json

Errors = Iterator[ValidationError]
_MOST_SHOWN = 100


@cache
def bounded(dialect: Any) -> Any:
    """The validator class for the same draft. It must be used under a timer."""
    own = {word: check for word, check in _KEYWORDS.items() if word in dialect.VALIDATORS}
    extended: Any = extend(dialect, own)  # type: ignore[no-untyped-call]
    usual = extended.evolve

    def evolve(validator: Any, **changes: Any) -> Any:
        """Every step into a subschema comes through here. One that names its `$schema` gets the library's class."""
        timer.get().check()
        evolved = usual(validator, **changes)
        if type(evolved) is extended:
            return evolved
        kept = {"format_checker": evolved.format_checker, "_resolver": evolved._resolver}
        other: Any = type(evolved)
        return bounded(other)(evolved.schema, registry=Registry(), **kept)

    extended.evolve = evolve
    return extended


def _key(value: Json) -> str:
    """The same for values that JSON Schema calls equal, such as 1 and 1.0 but not `true`. Text has a salted hash."""
    timer.get().check()
    if isinstance(value, dict):
        return f"{{{','.join(sorted([f'{name!r}:{_key(each)}' for name, each in value.items()]))}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join([_key(each) for each in value])}]"
    whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    return hex(int(value)) if whole else repr(value)


def _shown(value: Json) -> str:
    """A message is cut short in the end, so most of a long value need not be written."""
    return repr(value[: _MOST_SHOWN * 3] if isinstance(value, str | list) else value)


def _unique_items(validator: Any, wanted: bool, value: Json, schema: Json) -> Errors:
    if wanted and validator.is_type(value, "array"):
        seen: dict[str, int] = {}
        for position, item in enumerate(value):
            if (first := seen.setdefault(_key(item), position)) != position:
                yield ValidationError(f"has non-unique elements: {first} and {position} are both {_shown(item)}")
                return


def _enum(validator: Any, choices: list[Json], value: Json, schema: Json) -> Errors:
    known = timer.get().choices
    if id(choices) not in known:
        known[id(choices)] = choices, {_key(choice) for choice in choices}
    if _key(value) not in known[id(choices)][1]:
        yield ValidationError(f"{_shown(value)} is not one of {_shown(choices)}")


def _pattern(validator: Any, pattern: str, value: Json, schema: Json) -> Errors:
    if validator.is_type(value, "string") and not matches(pattern, value):
        yield ValidationError(f"{_shown(value)} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Json], value: Json, schema: Json) -> Errors:
    if validator.is_type(value, "object"):
        for pattern, part in patterns.items():
            for name, each in value.items():
                if matches(pattern, name):
                    yield from validator.descend(each, part, path=name, schema_path=pattern)


def _is_declared(schema: Json, name: str) -> bool:
    patterns = schema.get("patternProperties", ())
    return name in schema.get("properties", ()) or any(matches(pattern, name) for pattern in patterns)


def _additional_properties(validator: Any, rest: Json, value: Json, schema: Json) -> Errors:
    if validator.is_type(value, "object"):
        extras = [name for name in value if not _is_declared(schema, name)]
        yield from _others(validator, "Additional", rest, value, extras)


def _unevaluated_properties(validator: Any, rest: Json, value: Json, schema: Json) -> Errors:
    if validator.is_type(value, "object"):
        evaluated = _evaluated(validator, value, outermost=True)
        yield from _others(validator, "Unevaluated", rest, value, [name for name in value if name not in evaluated])


def _others(validator: Any, adjective: str, rest: Json, value: Json, names: list[str]) -> Errors:
    if rest is not False:
        for name in names:
            yield from validator.descend(value[name], rest, path=name)
    elif names:
        listed, verb = ", ".join(map(repr, sorted(names[:_MOST_SHOWN]))), "was" if len(names) == 1 else "were"
        yield ValidationError(f"{adjective} properties are not allowed ({listed} {verb} unexpected)")


def _evaluated(validator: Any, value: dict[str, Json], *, outermost: bool = False) -> set[str]:
    """The names that the validator's schema speaks of, itself or through the subschemas that apply to `value`."""
    schema = validator.schema
    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or ("unevaluatedProperties" in schema and not outermost):
        return set(value)
    names = {name for name in value if _is_declared(schema, name)}
    for inner in _applied(validator, schema, value):
        names |= _evaluated(inner, value)
    return names


def _applied(validator: Any, schema: Json, value: dict[str, Json]) -> Iterator[Any]:
    resolver = validator._resolver
    targets = [resolver.lookup(schema[word]) for word in ("$ref", "$dynamicRef") if word in schema]
    targets += [lookup_recursive_ref(resolver)] if "$recursiveRef" in schema else []
    for target in targets:
        yield validator.evolve(schema=target.contents, _resolver=target.resolver)
    parts = [part for name, part in schema.get("dependentSchemas", {}).items() if name in value]
    parts += schema.get("allOf", ())
    branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    parts += [branch for branch in branches if validator.evolve(schema=branch).is_valid(value)]
    if "if" in schema:
        holds = validator.evolve(schema=schema["if"]).is_valid(value)
        parts += [schema["if"], schema.get("then", True)] if holds else [schema.get("else", True)]
    for part in parts:
        yield validator.evolve(schema=part)


_KEYWORDS = {
    "uniqueItems": _unique_items,
    "enum": _enum,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}
