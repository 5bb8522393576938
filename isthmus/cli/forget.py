"""`isthmus forget`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.opening import HomeOption, operating
from isthmus.gateway.phrases import counted
from isthmus.loop import execute
from isthmus.terminal import say

if TYPE_CHECKING:
    from isthmus.wiring.erasure import Erasure, Found

_STAYS = (
    "their name, the agents and tools that they called, and amounts, in spend, budgets and the audit trail",
    "their tokens and sign-ins, which `isthmus token revoke` ends",
    "what they wrote in the runs of others: notes as an approver, and replies as an admin",
)
_OUT_OF_REACH = (
    "backups, dumps and exports",
    "what was sent to models, remote agents, tools, webhooks and notifications",
    "logs and traces, and what agents' own code has kept, on disk or in memory",
    "the disk's freed blocks and its snapshots",
)
_IN_POSTGRES = "PostgreSQL's own write-ahead log, its archives, standbys and log, and the planner's statistics"
_CHECK_HEADS = (
    "A lodged head of the audit trail can no longer be checked once a record under it has lost its text. "
    "If you have one, run `isthmus audit verify --head HEAD` first."
)


def forget(
    caller: Annotated[str, typer.Argument(metavar="CALLER", help="As `isthmus tasks list` shows it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Erase. Without this, it only says what it would.")] = False,
    home: HomeOption = None,
) -> None:
    """Erase what a caller said and was told.

    It cannot be undone. Totals of spend stay.
    """
    from isthmus.wiring.erasure import erasure_of

    async def work() -> None:
        async with operating(home) as parts, erasure_of(parts, caller) as erasure:
            _announce(caller, erasure)
            breaks_heads = any(each.holdings.audit_texts for each in erasure.found)
            if not yes:
                if breaks_heads:
                    say(_CHECK_HEADS)
                say("Nothing was erased. Add --yes to erase it. Calls wait while the database is rewritten.")
                return
            await erasure.perform()
            say(f"Erased what {caller} said and was told. The audit trail records it.")
            if breaks_heads:
                say(
                    "If you keep a copy of the audit trail's head, keep the one that `isthmus audit verify` prints now."
                )

    execute(work())


def _announce(caller: str, erasure: Erasure) -> None:
    for each in erasure.found:
        place = each.where if isinstance(each.where, Path) else "PostgreSQL"
        _say_list(f"To be erased for {caller}, in {place}:", *_contents(each))
    _say_list("What stays:", *_STAYS)
    in_postgres = [_IN_POSTGRES] if any(isinstance(each.where, str) for each in erasure.found) else []
    others = (f"{path}, which is no part of the database" for path in erasure.other_files)
    _say_list("What this cannot reach:", *_OUT_OF_REACH, *in_postgres, *others)


def _contents(found: Found) -> list[str]:
    held = found.holdings
    unfinished = f"; {held.unfinished:,} unfinished, to be canceled first" if held.unfinished else ""
    return [
        f"{counted(held.runs, 'run')}, with messages, results, files, steps and search terms{unfinished}",
        counted(held.child_tasks, "child task"),
        counted(held.webhooks, "webhook"),
        f"{counted(held.notes, 'note')} kept by agents",
        f"{counted(held.credentials, 'credential')} for accounts at remotes",
        f"the free text in {counted(held.audit_texts, 'audit record')}",
    ]


def _say_list(heading: str, *items: str) -> None:
    say("\n  - ".join([heading, *items]))
