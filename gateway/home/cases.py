"""The cases in a home's `tests/`: what its policies are expected to say about a call."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from isthmus.gateway.agents.card import Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.config.problems import Finding, HomeError, Problem, quoted
from isthmus.gateway.config.values import AnyCase, Flag, JsonObject, Name, Names, Section, Usd
from isthmus.gateway.home.document import Document
from isthmus.gateway.home.listing import CASES, list_cases
from isthmus.gateway.home.loader import read_document
from isthmus.gateway.home.validation import validate, with_slip
from isthmus.gateway.identity.callers import LOCAL
from isthmus.gateway.names import covers
from isthmus.gateway.policy.schema import Hints

Outcome = Literal["allowed", "denied", "approval"]

_EXAMPLE = '"- {agent: analyst, caller: ivy, expect: allowed}"'


class Case(Section):
    """One call, and what must become of it."""

    agent: Name = Field(description="The card or `card.tool` that is called.")
    caller: Name = Field(default=LOCAL, description="Who calls it.")
    groups: Names | None = Field(default=None, description="The caller's groups.")
    via: Names = Field(default=(), description="The agents through which it is called, from the first down.")
    arguments: JsonObject | None = Field(default=None, description="The tool's arguments, or the agent's data.")
    hints: Hints | None = Field(default=None, description="The tool's hints. Default: those of a tool that gives none.")
    tainted: Flag = Field(default=False, description="Whether the run has read flagged or outside text.")
    expect: Annotated[Outcome, AnyCase] = Field(description="What must become of the call.")
    max_cost_usd: Usd | None = Field(default=None, description="The cap that the call must be under.")

    file: SkipJsonSchema[str] = ""
    line: SkipJsonSchema[int] = 0


def load_cases(home: Path, catalog: Catalog) -> tuple[list[Case], list[Problem]]:
    """The cases, and the warnings. Raises `HomeError` for any error, and if there is no case at all."""
    problems: list[Problem] = []
    cases: list[Case] = []
    roster = Roster(catalog.cards, ())
    for file in list_cases(home, problems):
        for entry in _entries(home, file, problems):
            if case := validate(Case, entry, {"file": file, "line": entry.lines[()]}, problems):
                problems += (entry.problem(*finding) for finding in _check(case, roster))
                cases.append(case)
    if not cases and all(problem.severity == "warning" for problem in problems):
        message = f"there are no cases, so nothing was tested. Write some in {CASES}/access.yaml, as {_EXAMPLE}."
        problems.append(Problem(CASES, None, message))
    if any(problem.severity == "error" for problem in problems):
        raise HomeError(problems)
    return cases, problems


def _entries(home: Path, file: str, problems: list[Problem]) -> Iterator[Document]:
    """Each case of a file, as a document of its own that keeps its lines."""
    document = read_document(home, file, problems)
    if document is None:
        return
    problems += document.duplicates
    if not document.data:
        problems.append(Problem(file, 1, f"this file has no cases. Add one, as {_EXAMPLE}, or delete it."))
    elif not isinstance(document.data, list):
        problems.append(with_slip(document, (), f"this file must be a list of cases, each as {_EXAMPLE}."))
    else:
        entries = [Document(file, document.text, data) for data in document.data]
        for key, line in document.lines.items():
            if key:
                entries[int(key[0])].lines[key[1:]] = line
        for entry in entries:
            if isinstance(entry.data, dict):
                yield entry
            else:
                problems.append(with_slip(entry, (), f"a case must hold keys and values, as {_EXAMPLE}."))


def _check(case: Case, roster: Roster) -> Iterator[Finding]:
    """A misspelt agent is an error, or a case that expects `denied` would pass without testing anything."""
    places = [*(("via", at) for at in range(len(case.via))), ("agent",)]
    path = list(zip(places, (*case.via, case.agent), strict=True))
    faults: list[Finding] = [(key, fault, "error") for key, agent in path if (fault := roster.fault(agent))]
    yield from faults
    for (_, above), (key, agent) in () if faults else pairwise(path):
        if above not in roster.cards or not covers(roster.cards[above].callees, agent):
            yield key, f'{quoted(above)} does not call {quoted(agent)}. Check "via".', "error"
