"""Audit records as JSON Lines and as CSV."""

import msgspec

from isthmus.gateway.audit.chain import Broken, Sealed
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import iso
from isthmus.gateway.money import usd
from isthmus.gateway.spreadsheet import csv_row, name_cell
from isthmus.gateway.tasks.parts import json_text

COLUMNS = ("position", "time", "kind", "caller", "agent", "task_id", "root_id", "cost_usd", "detail", "hash")


def _record(sealed: Sealed) -> Record:
    try:
        return msgspec.json.decode(sealed.body, type=Record)
    except msgspec.DecodeError:
        raise Broken(f"Record {sealed.link.position} is not a record. Run `isthmus audit verify`.") from None


def json_line(sealed: Sealed) -> bytes:
    """`record` is the very bytes that were hashed, so that the chain can be checked from an export."""
    time = iso(_record(sealed).at)
    line = {
        "position": sealed.link.position,
        "hash": sealed.link.hash,
        "time": time,
        "record": msgspec.Raw(sealed.body),
    }
    return msgspec.json.encode(line) + b"\n"


def csv_heading() -> bytes:
    return csv_row(COLUMNS)


def csv_line(sealed: Sealed) -> bytes:
    record = _record(sealed)
    cost = f"{usd(record.detail['cost']):.9f}" if record.kind == "charged" else ""
    who = (name_cell(record.caller), name_cell(record.agent), record.task_id, record.root_id)
    return csv_row(
        (sealed.link.position, iso(record.at), record.kind, *who, cost, json_text(record.detail), sealed.link.hash)
    )
