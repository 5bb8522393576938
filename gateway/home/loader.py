"""Reads a home into a catalog: all of it, or none of it and every reason why."""

import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from isthmus.gateway.agents.card import Card, CardClasses, Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.config.problems import HomeError, Problem, quoted, suggestion
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.config.values import folded
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.home.card_checks import check_cards
from isthmus.gateway.home.chain_checks import chain_faults
from isthmus.gateway.home.document import MAX_BYTES, Document, parse
from isthmus.gateway.home.listing import list_home, stamp
from isthmus.gateway.home.policy_checks import check_policies
from isthmus.gateway.home.text import Unreadable
from isthmus.gateway.home.validation import validate, with_slip
from isthmus.gateway.names import card_of
from isthmus.gateway.policy.schema import Policy


def load_catalog(home: Path, kinds: CardClasses) -> Catalog:
    """Raises `HomeError` if there is any error. Warnings alone are left in the catalog."""
    home = home.absolute()
    before = stamp(home)
    listing = list_home(home)
    reader = _Reader(home, listing.problems)
    settings = reader.settings(listing.settings[0]) if listing.settings else Settings()
    roster = reader.cards(listing.cards, kinds)
    policies, broken = reader.policies(listing.policies)

    problems, documents = reader.problems, reader.documents
    problems += (documents[card.file].problem(*finding) for card, finding in check_cards(roster))
    problems += (documents[each.file].problem(*finding) for each, finding in check_policies(policies, broken, roster))
    if settings:
        if fault := _default_agent_fault(settings, roster):
            problems.append(documents[listing.settings[0]].problem(("a2a", "default_agent"), fault))
        problems += (documents[listing.settings[0]].problem(*finding) for finding in chain_faults(settings, roster))
        for card in roster.cards.values():
            problems += (documents[card.file].problem(*finding) for finding in card.check_settings(settings))

    problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))
    if settings is None or any(problem.severity == "error" for problem in problems):
        raise HomeError(problems)
    return Catalog(roster.cards, tuple(policies), settings, tuple(problems), before, kinds)


def load_settings(home: Path) -> Settings:
    """The settings alone, for work that must not wait until every card is mended. Raises `HomeError`."""
    home, problems = home.absolute(), list[Problem]()
    if not home.is_dir():
        raise HomeError(list_home(home).problems)
    files = list_home(home).settings
    if (settings := _Reader(home, problems).settings(files[0]) if files else Settings()) is None:
        raise HomeError(problems)
    return settings


def _default_agent_fault(settings: Settings, roster: Roster) -> str | None:
    if (agent := settings.a2a.default_agent) is None:
        return None
    if (card := roster.cards.get(card_of(agent))) and card.visibility == "internal":
        return f'"{card.name}" is internal, so callers cannot reach it. Name another card, or change {card.file}.'
    return roster.fault(agent)


class _Reader:
    """Checks each file by itself."""

    def __init__(self, home: Path, problems: list[Problem]) -> None:
        self._home = home
        self.problems = problems
        self.documents: dict[str, Document] = {}

    def settings(self, file: str) -> Settings | None:
        document = self._read(file, if_empty=None)
        return validate(Settings, document, {}, self.problems) if document else None

    def cards(self, files: Iterable[str], kinds: CardClasses) -> Roster:
        cards: dict[str, Card] = {}
        broken = set()
        for file in files:
            stem = PurePosixPath(file).stem
            document = self._read(file, if_empty='A card needs at least "kind" and "description".')
            if not document or not (card := self._card(document, stem, kinds)):
                broken.add(str(document.data.get("name", stem)) if document else stem)
            elif (first := cards.setdefault(card.name, card)) is not card:
                message = f'{first.file} is also named "{card.name}". Rename one, or delete it.'
                self.problems.append(document.problem(("name",), message))
        return Roster(cards, broken)

    def policies(self, files: Iterable[str]) -> tuple[list[Policy], set[str]]:
        """The sound policies, and the names of the others."""
        policies: dict[str, Policy] = {}
        broken = set()
        for file in files:
            name = PurePosixPath(file).stem
            document = self._read(file, if_empty="Add a rule, or delete it.")
            if not document or not (policy := self._policy(document, name)):
                broken.add(name)
            elif (first := policies.setdefault(name, policy)) is not policy:
                self.problems.append(Problem(file, None, f"{first.file} is also named {quoted(name)}. Rename one."))
        return list(policies.values()), broken

    def _card(self, document: Document, stem: str, kinds: CardClasses) -> Card | None:
        if (kind := folded(document.data.get("kind"))) not in kinds:
            near = next((key for key in document.data if suggestion(key, ["kind"])), "kind")
            if "kind" in document.data:
                near, message = "kind", f'"kind" must be one of {", ".join(kinds)}.{suggestion(kind, kinds)}'
            elif near in document.data:
                message = f'unknown key {quoted(near)}. Did you mean "kind"?'
            else:
                message = f'"kind" is missing. It is one of {", ".join(kinds)}.'
            self.problems += [*document.duplicates, with_slip(document, (near,), message)]
            return None
        document.data["kind"] = kind
        given = {"name": stem, "file": document.file, "directory": (self._home / document.file).parent}
        return validate(kinds[kind], document, given, self.problems, kinds)

    def _policy(self, document: Document, name: str) -> Policy | None:
        given = {
            "name": name,
            "file": document.file,
            "digest": short_hash(document.text),
            "lines": {".".join(map(str, key)): line for key, line in document.lines.items()},
        }
        return validate(Policy, document, given, self.problems)

    def _read(self, file: str, if_empty: str | None) -> Document | None:
        """`if_empty` is the advice for a file that says nothing, or None if that is allowed."""
        document = read_document(self._home, file, self.problems)
        if document is None:
            return None
        if document.data in (None, {}):
            if if_empty:
                self.problems.append(Problem(file, 1, f"this file is empty. {if_empty}"))
                return None
            document.data = {}
        if not isinstance(document.data, dict):
            self.problems.append(with_slip(document, (), 'this file must hold keys and values, as "key: value".'))
            return None
        self.documents[file] = document
        return document


def read_document(home: Path, file: str, problems: list[Problem]) -> Document | None:
    """The parsed file, or None with the reason added to `problems`."""
    try:
        return parse(file, _content(home, file))
    except Unreadable as fault:
        problems.append(Problem(file, fault.line, str(fault)))
        return None


def _content(home: Path, file: str) -> bytes:
    path = home / file
    if any("\ud800" <= char <= "\udfff" for char in file):
        raise Unreadable(None, "this file's name is not valid UTF-8. Rename it.")
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise Unreadable(None, "this is not an ordinary file.")
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unreadable(None, f"this file cannot be read ({error.strerror}).") from None
