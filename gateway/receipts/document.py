"""A receipt as a file: signing it, reading it back and checking it. None of this needs a home."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.canonical import exact
from isthmus.gateway.identity.signatures import Jwk, Signature
from isthmus.gateway.json import Json, encode

if TYPE_CHECKING:
    from joserfc.jwk import ECKey

FORMAT = "isthmus-receipt-1"
PURPOSE = "isthmus-receipt+jws"
"""The `typ` of its signature, which keeps anything else that the same key signed from passing for a receipt."""

Receipt = dict[str, Json]


class Unverified(Invalid):
    """The file is not a receipt as these keys signed it."""


class _Usage(msgspec.Struct):
    cost_usd: Annotated[float, msgspec.Meta(ge=0, le=1e12)]
    presumed_usd: Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Commitment(msgspec.Struct):
    shown: Literal["whole", "redacted", "withheld"]
    content: Json
    hash: str
    salt: str | None


class _Task(msgspec.Struct):
    task_id: str
    transcript: _Commitment


class _Approval(msgspec.Struct):
    id: str
    request: _Commitment


class _Shape(msgspec.Struct):
    """The fields that are read from a receipt once it is verified. Its signer may have signed anything."""

    task_id: str
    agent: str
    caller: str
    state: str
    usage: _Usage
    tasks: list[_Task]
    approvals: list[_Approval]


def signed(receipt: Receipt, key: ECKey) -> Receipt:
    """The signature covers every other field, and replaces any earlier one."""
    body = _without(receipt, "signature")
    signature = Signature.of(exact(body), key, PURPOSE)
    return body | {"signature": f"{signature.protected}..{signature.signature}"}


def salted_hash(receipt: Receipt) -> str:
    """The SHA-256 to lodge, in hex. It covers the receipt's random salt, and stays the same once it is lodged."""
    return hashlib.sha256(exact(_without(receipt, "signature", "lodging"))).hexdigest()


def written(receipt: Receipt) -> bytes:
    return msgspec.json.format(encode(receipt), indent=2) + b"\n"


def read(content: bytes) -> Receipt:
    """Whatever its layout and encoding, with every digit of its numbers. Raises `Unverified`."""
    try:
        receipt = json.loads(content, object_pairs_hook=_object, parse_float=_fraction, parse_int=_integer)
        exact(receipt)
    except json.JSONDecodeError as error:
        raise Unverified(f"It is not JSON: line {error.lineno}, column {error.colno}.") from None
    except UnicodeError:
        raise Unverified("It is not Unicode text. Save it as UTF-8.") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise Unverified("It has a number, or a depth of nesting, that no receipt has.") from None
    if not isinstance(receipt, dict) or receipt.get("format") != FORMAT:
        raise Unverified(f'It is not a receipt that this version knows: its "format" is not "{FORMAT}".')
    return receipt


def verify(receipt: Receipt, keys: list[Jwk]) -> str:
    """The id of the key that signed it. Raises `Unverified`."""
    protected, _, rest = str(receipt.get("signature")).partition("..")
    signature = Signature(protected, rest)
    header = signature.header
    if header.get("typ") != PURPOSE or not signature.is_canonical:
        raise Unverified("Its signature is missing, damaged, or not that of a receipt.")
    key_id = str(header.get("kid"))[:100]
    if signature.signer(exact(_without(receipt, "signature")), keys):
        _check_shape(receipt)
        return key_id
    if any(key.get("kid") == key_id for key in keys):
        raise Unverified("It has been changed since it was signed.")
    raise Unverified(
        f'It names the key "{key_id}", which is not among these. It is from another gateway, or has been changed, '
        "or that key was withdrawn or is newer than this list."
    )


def _check_shape(receipt: Receipt) -> None:
    try:
        msgspec.convert(receipt, _Shape)
    except msgspec.ValidationError as error:
        raise Unverified(f"It is signed, but no gateway writes such a receipt: {str(error)[:200]!r}.") from None


def _without(receipt: Receipt, *names: str) -> Receipt:
    return {name: value for name, value in receipt.items() if name not in names}


def _object(members: list[tuple[str, Json]]) -> dict[str, Json]:
    """Readers differ on which of two fields of one name counts, so a reader could be shown the unsigned one."""
    whole = dict(members)
    if len(whole) < len(members):
        [(name, _)] = Counter(name for name, _ in members).most_common(1)
        raise Unverified(f"It has the field {json.dumps(name[:100])} twice.")
    return whole


def _fraction(text: str) -> float | Decimal:
    """A `Decimal` only if a float would lose something, which is so of no number that the gateway writes."""
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _integer(text: str) -> int:
    if text == "-0":
        raise ValueError("It would be read as 0.")
    return int(text)
