"""JSON in texts. Only strict JSON is read, and of a repeated key the first counts."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, make, option, textual
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.nested import each_item, packed
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import BOOLEAN, STRING, Mismatch, holds, kind_of

_TEXTS = pa.list_(STRING)
_STEP = re.compile(r"""\.([^.\[\]*'"\s]+)|\[(-?[0-9]{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")
_SURROGATE = re.compile("[\ud800-\udfff]")
#: A double keeps every decimal of up to this many digits.
_DOUBLE_DIGITS = 15


class _Number(str):
    """A number as it was written."""


def _refuse(word: str) -> NoReturn:
    raise ValueError("not strict JSON")


# An object becomes a tuple of pairs, since a dict would lose repeated keys.
_DECODER = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_refuse, object_pairs_hook=tuple
)


def _parsed(text: str) -> Any:
    """None for what is no JSON."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    is_broken = "\\u" in text and _SURROGATE.search(json.dumps(value, ensure_ascii=False))
    return None if is_broken else value


def _number_text(written: str) -> str:
    """The shortest digits of its double, with an exponent where JavaScript has one."""
    if written.lstrip("-").isdigit() or math.isinf(number := float(written)):
        return "0" if written == "-0" else written
    if number and not 1e-6 <= abs(number) < 1e21:
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(number))
    plain = format(Decimal(repr(number)), "f")
    return plain if "." in plain else f"{plain}.0"


def _printed(value: Any, number: Callable[[str], str]) -> str:
    match value:
        case _Number():
            return number(value)
        case list():
            return f"[{','.join(_printed(item, number) for item in value)}]"
        case tuple():
            return f"{{{','.join(f'{_printed(k, number)}:{_printed(v, number)}' for k, v in value)}}}"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"\\u(....)|\\.", lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], text)


def _as_text(value: Any, is_verbatim: bool = False) -> str | None:
    if value is None or type(value) is str:
        return value
    return _printed(value, str if is_verbatim else _number_text)


def _member(value: Any, step: str | int) -> Any:
    if isinstance(step, int):
        return value[step] if isinstance(value, list) and -len(value) <= step < len(value) else None
    return next((item for key, item in value if key == step), None) if isinstance(value, tuple) else None


def _at_path(text: str, is_verbatim: bool, *steps: str | int) -> str | None:
    value = _parsed(text)
    for step in steps:
        value = _member(value, step)
    return _as_text(value, is_verbatim)


def _members(text: str, is_verbatim: bool, *keys: str) -> list[str | None] | None:
    value = _parsed(text)
    if not isinstance(value, tuple if keys else list):
        return None
    return [_as_text(item, is_verbatim) for item in ([_member(value, key) for key in keys] or value)]


def _path_match(text: Expr, json_path: Expr) -> Expr:
    path = option(json_path, str, "A JSON path")
    if not re.fullmatch(rf"\$(?:{_STEP.pattern})*", path):
        raise Mismatch(
            f"Cannot follow the JSON path {path!r}",
            "Name one value, as in \"$.items[0]['unit price']\". For many values, use json_decode.",
        )
    steps = (int(step[2]) if step[2] else step[step.lastindex or 0] for step in _STEP.finditer(path))
    return make("json_at_path", STRING, textual(text), False, *steps)


def _decode(text: Expr, target: pa.DataType, strict: Expr) -> Expr:
    is_strict = option(strict, bool, "strict")
    is_verbatim = holds(target, lambda arrow: pa.types.is_decimal(arrow) and arrow.precision > _DOUBLE_DIGITS)

    def checked(value: Expr, source: Expr) -> Expr:
        return make("required", value.type, value, source) if is_strict else value

    def decoded(source: Expr, arrow: pa.DataType) -> Expr:
        if kind_of(arrow) == "list":
            items = checked(make("json_members", _TEXTS, source, is_verbatim), source)
            return each_item(items, lambda item: decoded(item, arrow.value_type))
        if kind_of(arrow) != "struct":
            return cast(source, arrow, is_strict)
        if not arrow.num_fields:
            raise Mismatch("json_decode cannot make a struct with no fields", "Name the fields to read.")
        texts = make("json_members", _TEXTS, source, is_verbatim, *(field.name for field in arrow))
        fields = {
            field.name: decoded(make("list_get", STRING, texts, place), field.type)
            for place, field in enumerate(arrow, 1)
        }
        is_missing = make("is_null", BOOLEAN, checked(texts, source))
        return make("case", arrow, is_missing, Lit(None, arrow), packed(fields))

    text = textual(text)
    is_null = make("eq", BOOLEAN, make("strip", STRING, text, " \t\r\n"), "null")
    text = make("case", STRING, is_null, Lit(None, STRING), text)
    if not pa.types.is_nested(target):
        text = checked(make("json_at_path", STRING, text, is_verbatim), text)
    return decoded(text, target)


FUNCTIONS = [
    Function("json_path_match", bind=_path_match),
    Function("json_decode", bind=_decode),
    # These two take a text and whether numbers must keep all their digits, and give values as texts.
    # (..., each key or index on the way)
    Function("json_at_path", python=_at_path),
    # (..., an object's keys). With no keys, an array's items. NULL for any other value.
    Function("json_members", python=_members),
    # The rest are for `json.loads` in a translated function.
    # (text, pattern in RE2's syntax): whether the whole text matches.
    Function("json_fits"),
    # (text, structure as DuckDB's from_json takes it): a struct, or NULL for a text that is not JSON.
    Function("json_parsed"),
    # The text that a string in JSON stands for.
    Function("json_text"),
]
