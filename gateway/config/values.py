"""The kinds of value that the home's files hold, and the spellings that each accepts.

A key's type decides what an unquoted word means, so `version: 1.10` keeps its zero and `0.10` dollars stay exact.
Each `ValueError` here completes a sentence that starts with the key, and none repeats a value that may be a secret.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any, TypeVar, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

T = TypeVar("T")

CURLY_QUOTES = "“”‘’„‚«»「」"
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_LONGEST_NUMBER = 100
_LONGEST_NAME = 2000


class Section(BaseModel):
    """A mapping in a file. Its fields' descriptions become the JSON Schemas and the reference pages."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, validate_by_name=True, hide_input_in_errors=True
    )


class Conflict(ValueError):
    """Keys of one section that do not go together, reported at `key`."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Bare(str):
    """A scalar that was written without quotes."""

    __slots__ = ()


def _respelled(text: str) -> str | None:
    """What a number written with a currency, a unit or separators most likely means."""
    found = re.fullmatch(r"(?:US)?\$?\s*([0-9][0-9.,'\s]*?)\s*(\$|USD|s|k)?", text.strip(CURLY_QUOTES), re.IGNORECASE)
    if not found:
        return None
    digits = re.sub(r"['\s]", "", found[1])
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", digits):
        digits = digits.replace(",", "")
    elif "," in digits:
        digits = digits.replace(".", "").replace(",", ".")
    if not _NUMBER.fullmatch(digits):
        return None
    return f"{(Decimal(digits) * 1000).normalize():f}" if found[2] in ("k", "K") else digits


def _number_advice(text: str) -> str:
    spelling = _respelled(text) if len(text) <= _LONGEST_NUMBER else None
    if spelling:
        return f"must be a plain number. Write {spelling}, not {text}."
    return "must be a plain number, with no unit."


def _signed(value: object) -> Decimal:
    text = str(value).strip() if isinstance(value, str | int | float | Decimal) else ""
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        raise ValueError(_number_advice(text))
    return Decimal(text)


def _decimal(value: object) -> Decimal:
    if (number := _signed(value)) < 0:
        raise ValueError("cannot be negative.")
    return abs(number)


def _whole(value: object) -> int:
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{3})+", value):
        raise ValueError(f"must be a whole number with no separators. Did you mean {value.replace('.', '')}?")
    if (number := _decimal(value)) != number.to_integral_value():
        raise ValueError("must be a whole number.")
    return int(number)


def _fraction(value: object) -> Decimal:
    advice = "must be a fraction, more than 0 and at most 1. For 80%, write 0.8."
    if "%" in str(value) or not 0 < (number := _decimal(value)) <= 1:
        raise ValueError(advice)
    return number


def folded(value: object) -> str:
    """One of a fixed set of words, whatever its case and width."""
    return unicodedata.normalize("NFKC", str(value)).strip().lower()


def _flag(value: object) -> bool:
    if (truth := _TRUTHS.get(folded(value))) is None:
        raise ValueError("must be true or false.")
    return truth


def _word_or_off(value: object) -> object:
    return "off" if _TRUTHS.get(folded(value)) is False else folded(value)


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _filled(items: tuple[T, ...]) -> tuple[T, ...]:
    if not items:
        raise ValueError("is an empty list. Add an entry, or remove the key.")
    return items


def _prose(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty.")
    return text


def _name(text: str) -> str:
    """A name that is spelled wrongly matches nothing, and the rule that it is in then silently fails to apply."""
    text = unicodedata.normalize("NFC", _prose(text).strip())
    if len(text) > _LONGEST_NAME:
        raise ValueError(f"is longer than {_LONGEST_NAME:,} characters.")
    if text[0] in CURLY_QUOTES or text[-1] in CURLY_QUOTES:
        raise ValueError('has curly quotes, which YAML reads as part of the name. Use straight ones: ".')
    if re.search("[０-９Ａ-Ｚａ-ｚ＊]", text):
        raise ValueError("has full-width characters. Type them in half width.")
    if not text.isprintable():
        hidden = next(char for char in text if not char.isprintable())
        raise ValueError(f"has an invisible character, U+{ord(hidden):04X}. Type it again.")
    return text


def _names(value: object) -> object:
    names = _listed(value)
    if any(isinstance(name, Bare) and re.search(r"[,;，、]|^-\S|\s-\s", name) for name in names):
        raise ValueError("is not a list of names. Write several in brackets, as [a, b], or put an odd one in quotes.")
    return names


def _variable(text: str) -> str:
    # Many keys are valid identifiers too, but they are long and mix cases or digits with small letters.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+|[A-Za-z_][A-Za-z0-9_]{0,18}", text):
        raise ValueError(
            "must be the name of an environment variable, such as MY_TOKEN, with no $. "
            "The secret itself goes in that variable, never in this file."
        )
    return text


def _url(text: str) -> str:
    try:
        url = urlsplit(text := _name(text))
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and " " not in text
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("must be a URL that starts with https:// or http://, with no curly quotes or spaces.")
    if "@" in url.netloc:
        raise ValueError("has a user name or password in it. Secrets go in environment variables, never in this file.")
    return text


def _header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError("is not the name of an HTTP header.")
    return name


def _json(value: object) -> object:
    """Free-form data has no key to give it a type, so its unquoted words are read as YAML 1.2 reads them."""
    if isinstance(value, dict):
        return {str(key): _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item) for item in value]
    if not isinstance(value, Bare):
        return value
    if value in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return _flag(value)
    if re.fullmatch(r"[-+]?[0-9]{1,100}", value):
        return int(value)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}", value):
        return int(value, 0)
    if "_" not in value and _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return float(value)
    if re.fullmatch(r"[-+]?\.(inf|nan)", value, re.IGNORECASE):
        raise ValueError(f"holds {value}, which JSON cannot carry.")
    return str(value)


AnyCase = BeforeValidator(folded)
OrOff = BeforeValidator(_word_or_off)
Filled = AfterValidator(_filled)
_NAMES_A_VARIABLE = AfterValidator(_variable)

Flag = Annotated[bool, BeforeValidator(_flag)]
Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_whole)]
Duration = Annotated[float, Field(gt=0, le=10**9), BeforeValidator(_decimal)]
# A billion dollars, in billionths, still fits a database's 64 bits.
Usd = Annotated[Decimal, Field(le=10**9), BeforeValidator(_decimal), WithJsonSchema({"type": "number", "minimum": 0})]
Number = Annotated[Decimal, BeforeValidator(_signed), WithJsonSchema({"type": "number"})]
Fraction = Annotated[
    Decimal,
    BeforeValidator(_fraction),
    WithJsonSchema({"type": "number", "exclusiveMinimum": 0, "maximum": 1}),
]
Prose = Annotated[str, AfterValidator(_prose)]
Name = Annotated[str, AfterValidator(_name)]
Variable = Annotated[str, _NAMES_A_VARIABLE]
Url = Annotated[str, AfterValidator(_url)]
HeaderName = Annotated[str, AfterValidator(_header)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_json)]
Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_names)]


def variables_in(section: BaseModel) -> set[str]:
    """The environment variables that it names at any depth: in each `Variable`, and each key that ends in `_env`."""
    names: set[str] = set()
    for key, field in type(section).model_fields.items():
        names_variables = key.endswith("_env") or _has_variable(field.rebuild_annotation())
        for value in _leaves(getattr(section, key)):
            if isinstance(value, BaseModel):
                names |= variables_in(value)
            elif names_variables and isinstance(value, str):
                names.add(value)
    return names


def _has_variable(annotation: object) -> bool:
    return annotation is _NAMES_A_VARIABLE or any(map(_has_variable, get_args(annotation)))


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
