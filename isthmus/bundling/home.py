"""The part of a home that can travel, which is itself a working home."""

from __future__ import annotations

import os
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from isthmus.bundling.archive import Files
from isthmus.bundling.cards import cautions_for, check_urls, is_loopback, needs_of
from isthmus.bundling.editing import written
from isthmus.bundling.files import CannotTravel, HomeFiles
from isthmus.bundling.needs import Needs
from isthmus.bundling.policies import lacking_screen, pack_policies
from isthmus.bundling.variables import Question, accesses_of, may_be_secret, questions_for
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.config.problems import HomeError, Problem
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.home.document import parse
from isthmus.gateway.home.listing import SETTINGS, list_home
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.loader import load_catalog
from isthmus.gateway.names import card_of

DESKTOP_SETTINGS = (
    *("providers", "prices", "mcp", "limits", "log", "webhooks"),
    *("retention_days", "wait_days", "lease_seconds", "shutdown_seconds", "max_attempts"),
)
"""With `auth.local_groups`. The others are about serving HTTP, or about one company-wide gateway."""

_READ_BY_PROVIDERS = ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_BASE_URL", "OPENAI_CUSTOM_HEADERS")
_EXTRAS = ("bedrock", "vertex")
_STATE_STAYS = "left out, since a database or a log may hold what was said here. If it should travel, --include it."


@dataclass(frozen=True)
class PackedHome:
    """A home's files for a bundle, what they need there, and what to tell whoever makes it."""

    cards: dict[str, Card]
    files: Files
    questions: list[Question]
    distributions: set[str]
    extras: set[str]
    notes: list[Problem]


def pack_home(home: Home, included: Sequence[Path]) -> PackedHome:
    """Raises `CannotTravel` if no working home with the same rules would result."""
    catalog = home.catalog
    reader = HomeFiles(home.path, _secrets(home))
    needs, notes = _choose_cards(catalog, reader)
    cards = {name: catalog.cards[name] for name in needs}
    if all(card.visibility == "internal" for card in cards.values()):
        raise CannotTravel("\n".join(["no card that a user could call can travel.", *map(str, notes)]))
    policies, policy_notes = pack_policies(catalog, cards, reader)
    settings, settings_notes = _pack_settings(catalog, reader)
    everything = [*needs.values(), _included(included, reader)]
    files = {name: content for each in everything for name, content in each.files.items()} | policies | settings
    _check_names(files)
    _check_loads(files, catalog)
    for name, card in cards.items():
        notes += (Problem(card.file, None, text, "warning") for text in cautions_for(card, needs[name]))
    state = {name for each in everything for name in each.state} - files.keys()
    notes += (Problem(name, None, _STATE_STAYS, "warning") for name in sorted(state))
    return PackedHome(
        cards,
        files,
        questions_for(cards, catalog.settings, {name: each.variables for name, each in needs.items()}),
        {name for each in everything for name in each.distributions},
        {extra for card in cards.values() for extra in _extras(card, catalog)},
        [*notes, *policy_notes, *settings_notes, *_unnamed_files(reader, files, state)],
    )


def _extras(card: Card, catalog: Catalog) -> Iterator[str]:
    yield from (each.provider.api for each in accesses_of(card, catalog.settings) if each.provider.api in _EXTRAS)
    if isinstance(card, CardWithCredential) and card.pay:
        yield "chain"


def _secrets(home: Home) -> set[str]:
    """The values in this shell of every secret that the home's cards, or their source, may read."""
    catalog, reader = home.catalog, HomeFiles(home.path, ())
    names = {name for card in catalog.cards.values() for name in variables_in(card)}
    for card in catalog.cards.values():
        with suppress(CannotTravel, OSError):
            names |= needs_of(card, reader).variables
    values = (os.environ.get(name, "") for name in names if may_be_secret(name))
    return {*held_secrets(catalog), *(value for value in values if not os.path.isabs(value))}


def _choose_cards(catalog: Catalog, reader: HomeFiles) -> tuple[dict[str, Needs], list[Problem]]:
    needs, reasons = {}, {}
    for name, card in catalog.cards.items():
        try:
            needs[name] = needs_of(card, reader)
        except CannotTravel as reason:
            reasons[card.file] = str(reason)
        except OSError as error:
            reasons[card.file] = f"{error.filename} cannot be read ({error.strerror})."
    while stranded := dict(_stranded({name: catalog.cards[name] for name in needs}, catalog)):
        for name, why in stranded.items():
            del needs[name]
            reasons[catalog.cards[name].file] = why
    return needs, [Problem(file, None, f"left out: {why}") for file, why in sorted(reasons.items())]


def _included(paths: Sequence[Path], reader: HomeFiles) -> Needs:
    needs = Needs(reader, [reader.home / "cards", reader.home])
    for path in paths:
        if not os.path.lexists(path):
            raise CannotTravel(f"there is no {reader.name(path)} in the home, where --include starts.")
        if reader.is_configuration(path) or reader.is_private(path):
            raise CannotTravel(f"{reader.name(path)} cannot be included: it is private, or the gateway's own YAML.")
        needs.add_path(path)
    return needs


def _stranded(cards: dict[str, Card], catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Those of `cards` that cannot do without one that is not among them, and why."""
    for name, card in cards.items():
        if absent := [callee for callee in map(card_of, card.callees) if callee not in cards]:
            yield name, f'it uses "{absent[0]}", which is left out.'
        elif policy := lacking_screen(card, catalog.policies, cards):
            yield name, f'{policy.file} has it screened by "{policy.guard.screen_with}", which is left out.'


def _pack_settings(catalog: Catalog, reader: HomeFiles) -> tuple[Files, list[Problem]]:
    advice = f"is set in this shell, and does not travel. Give its provider an entry under providers in {SETTINGS[0]}."
    notes = [Problem(name, None, f"this {advice}", "warning") for name in _READ_BY_PROVIDERS if os.environ.get(name)]
    files = list_home(reader.home).settings
    if not files:
        return {}, notes
    file, settings = files[0], catalog.settings
    data = parse(file, (reader.home / file).read_bytes()).data or {}
    kept = {key: value for key, value in data.items() if key in DESKTOP_SETTINGS}
    if settings.auth.local_groups:
        kept["auth"] = {"local_groups": list(settings.auth.local_groups)}
    check_urls(settings.model_dump(include={"providers"}))
    # Nobody would miss `a2a`, which every new home has.
    dropped = [key for key in data if key not in (*DESKTOP_SETTINGS, "a2a", "auth")]
    if dropped := dropped + (["auth.issuers"] if settings.auth.issuers else []):
        notes.append(Problem(file, None, f"packed without what is only for a server: {', '.join(dropped)}."))
    for name, provider in settings.providers.items():
        if provider.base_url and is_loopback(provider.base_url):
            message = f'"{name}" has a loopback address, so it means the machine that the bundle is installed on.'
            notes.append(Problem(file, None, message, "warning"))
    return ({SETTINGS[0]: reader.without_secrets(file, written(kept))} if kept else {}), notes


def _unnamed_files(reader: HomeFiles, files: Files, state: set[str]) -> Iterator[Problem]:
    """An agent may compute a file's name, which reading its source does not show."""
    folders = {name.rpartition("/")[0] for name in files if name.endswith(".py")} - {""}
    paths = {path for folder in folders for path in reader.within(reader.home / folder)}
    if names := sorted({path.relative_to(reader.home).as_posix() for path in paths} - files.keys() - state):
        shown = ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if names[10:] else "")
        yield Problem(shown, None, "left out, since no packed card names them. --include adds a file or a folder.")


def _check_names(files: Files) -> None:
    seen: dict[str, str] = {}
    for name in sorted(files):
        other = seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
        if other != name:
            raise CannotTravel(f"{other} and {name} would be one file on macOS or Windows. Rename one.")


def _check_loads(files: Files, catalog: Catalog) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        try:
            load_catalog(Path(scratch), catalog.kinds)
        except HomeError as error:
            raise CannotTravel(f"what can travel is not a working home:\n{error}") from None
