"""The interface of the checkout's code, as facts that a later release can be compared with."""

import inspect
import json
import re
from importlib import import_module
from unittest.mock import patch

import typer

import isthmus
import isthmus.cli
from tests.support.homes import isthmus as command

_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "minLength", "maxLength", "minItems")


class Facts:
    """`offers` may only grow. What a thing `requires` of its user may only shrink."""

    def __init__(self):
        self.offers, self.requires = set(), {}

    def offer(self, thing, *facts):
        self.offers |= {thing, *(f"{thing}: {fact}" for fact in facts)}

    def require(self, thing, *needs):
        self.requires[thing] = sorted({*self.requires.get(thing, ()), *needs})

    def stored(self):
        return {"offers": sorted(self.offers), "requires": {key: each for key, each in self.requires.items() if each}}

    def breaks(self, released):
        gone = [f"gone: {fact}" for fact in released["offers"] if fact not in self.offers]
        return gone + [
            f"newly required: {thing}: {need}"
            for thing in released["offers"]
            for need in self.requires.get(thing, ())
            if need not in released["requires"].get(thing, ())
        ]

    def add_schema(self, thing, schema, root=None):
        root = root or schema
        if "$ref" in schema:
            schema = root["$defs"][schema["$ref"].rpartition("/")[2]] | schema
        kinds = schema.get("type", [])
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        self.offer(thing, *([kinds] if isinstance(kinds, str) else kinds), *(f"may be {json.dumps(v)}" for v in values))
        # A section's default is made of the defaults of its keys.
        if "default" in schema and "properties" not in schema:
            self.offer(thing, f"default {json.dumps(schema['default'])}")
        self.require(thing, *schema.get("required", ()), *(f"{key} {schema[key]}" for key in _BOUNDS if key in schema))
        for key, inner in schema.get("properties", {}).items():
            self.add_schema(f"{thing}.{key}", inner, root)
        for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(schema.get(key), dict):
                self.add_schema(thing + mark, schema[key], root)
        for inner in [*schema.get("anyOf", ()), *schema.get("oneOf", ())]:
            self.add_schema(thing, inner, root)

    def add_value(self, thing, value):
        """The keys of a value, and the types of those that are not null."""
        kind = "number" if type(value) in (int, float) else type(value).__name__
        self.offer(thing, *([] if value is None else [kind]))
        for key, inner in value.items() if isinstance(value, dict) else ():
            self.add_value(f"{thing}.{key}", inner)
        for inner in value if isinstance(value, list) else ():
            self.add_value(f"{thing}[]", inner)

    def add_signature(self, thing, function):
        self.offer(thing, *(["async"] if inspect.iscoroutinefunction(function) else []))
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        for position, each in enumerate(parameters):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                self.offer(thing, f"takes any {each.kind.description.split()[1]} arguments")
                continue
            if each.kind is not each.POSITIONAL_ONLY:
                self.offer(thing, f"takes {each.name}=")
            if each.kind is not each.KEYWORD_ONLY:
                self.offer(thing, f"takes {each.name} at {position}")
            if each.default is each.empty:
                self.require(thing, each.name)
            else:
                self.offer(thing, f"{each.name} defaults to {each.default!r}")


def commands():
    with patch.object(typer.Typer, "__call__", autospec=True) as called:
        isthmus.cli.main()
    facts = Facts()
    _add_command(facts, "isthmus", typer.main.get_command(called.call_args.args[0]))
    return facts


def _add_command(facts, thing, found):
    facts.offer(thing)
    arguments = [each for each in found.params if each.param_type_name == "argument"]
    for each in found.params:
        names = [f"argument {arguments.index(each) + 1}"] if each in arguments else [*each.opts, *each.secondary_opts]
        about = ["flag" if getattr(each, "is_flag", False) else "takes a value"]
        about += ["repeats"] if each.multiple or each.nargs == -1 else []
        about += [] if each.default is None else [f"default {each.default}"]
        about += [f"may be {choice}" for choice in _choices(each)]
        for name in names:
            facts.offer(f"{thing} {name}", *about)
        facts.require(thing, *(names[:1] if each.required else ()))
    for name in found.list_commands(None) if hasattr(found, "list_commands") else ():
        _add_command(facts, f"{thing} {name}", found.get_command(None, name))


def _choices(parameter):
    annotation = repr(parameter.type_descriptor.annotation)
    if "Literal[" in annotation:
        return re.findall(r"'([^']*)'", annotation)
    return parameter.metavar.split("|") if re.fullmatch(r"[a-z]+(\|[a-z]+)+", parameter.metavar or "") else []


def _printed(home, *arguments):
    done = command(home, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def yaml_keys(home):
    """`home` has a card named `echo` that no policy matches."""
    facts, cards = Facts(), _printed(home, "schema", "card")
    for choice in cards.get("anyOf") or cards["oneOf"]:
        card = cards["$defs"][choice["$ref"].rpartition("/")[2]]
        facts.add_schema(f"{card['properties']['kind']['const']} card", card, cards)
    for name in ("policy", "settings"):
        facts.add_schema(name, _printed(home, "schema", name))
    for row in _printed(home, "explain", "echo", "--json"):
        if row["key"].startswith(("run.", "guard.injection", "guard.secrets")):
            facts.offer(f"without a policy, {row['key']}", row["value"])
    return facts


def python_names(home, attributes):
    """`attributes` has those of the objects that only a running agent is given, by class."""
    facts = Facts()
    for name in isthmus.__all__:
        found, thing = getattr(isthmus, name), f"isthmus.{name}"
        facts.offer(thing)
        # Only the gateway makes these two.
        if name not in ("Run", "CallFailed"):
            facts.add_signature(thing, found)
        if inspect.isclass(found):
            facts.offer(thing, *(["an exception"] if issubclass(found, Exception) else []))
            members = {*dir(found), *getattr(found, "__match_args__", ()), *attributes.get(name, ())}
            for member in members - set(dir(Exception)):
                if not member.startswith("_"):
                    facts.offer(f"{thing}.{member}")
                    if inspect.isfunction(method := getattr(found, member, None)):
                        facts.add_signature(f"{thing}.{member}", method)
    app = isthmus.create_app(home)
    facts.add_signature("isthmus.create_app()", app.__call__)
    facts.add_signature("isthmus.create_app().running", app.running)
    facts.add_signature("isthmus.review:agent", import_module("isthmus.review").agent)
    return facts
