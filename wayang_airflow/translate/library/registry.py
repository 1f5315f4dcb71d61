"""Calls to functions and methods that are not read from their source: one table of all that translate."""

from __future__ import annotations

import csv
import datetime
import decimal
import functools
import inspect
import math
import operator
import re
import string
import types as python_types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wayang_airflow.translate import terms
from wayang_airflow.translate.library import (
    arithmetic,
    bisect,
    builtins,
    calendars,
    comparisons,
    decimals,
    floats,
    formatting,
    iterating,
    json_values,
    lookups,
    missing,
    objects,
    os_path,
    patterns,
    python_calls,
    sets,
    text,
    time_formats,
    times,
    urls,
    zones,
)
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Items, NotConstant, Struct, constant, folded, kind_of, structure
from wayang_airflow.types.record import Record

Handler = Callable[..., Any]


def _binary(name: str) -> Handler:
    return lambda t, left, right, /: arithmetic.binary(t, name, left, right)


FUNCTIONS: dict[Any, Handler] = {
    **bisect.FUNCTIONS,
    **builtins.FUNCTIONS,
    **calendars.FUNCTIONS,
    **comparisons.FUNCTIONS,
    **floats.FUNCTIONS,
    **iterating.FUNCTIONS,
    **json_values.FUNCTIONS,
    **lookups.FUNCTIONS,
    **objects.FUNCTIONS,
    **os_path.FUNCTIONS,
    **patterns.FUNCTIONS,
    **text.FUNCTIONS,
    **time_formats.FUNCTIONS,
    **times.FUNCTIONS,
    **urls.FUNCTIONS,
    **{getattr(operator, name): _binary(name) for name in arithmetic.SYMBOLS},
    operator.neg: lambda t, value, /: arithmetic.unary(t, "neg", value),
    operator.abs: lambda t, value, /: arithmetic.unary(t, "abs", value),
    operator.contains: lambda t, container, value, /: lookups.contains(t, container, value),
    operator.getitem: lambda t, container, key, /: objects.item(t, container, key),
    typing.cast: lambda t, /, typ, val: val,
    csv.reader: python_calls.read_csv,
}

_DATETIME_METHODS = {**times.DATETIME_METHODS, **calendars.DATETIME_METHODS, **time_formats.METHODS}
_METHODS: dict[str, Mapping[str, Handler]] = {
    "str": {**text.METHODS, "join": builtins.join, "format": formatting.format_method},
    "float": floats.METHODS,
    "decimal": decimals.METHODS,
    "date": {**times.DATE_METHODS, **calendars.DATE_METHODS, **time_formats.METHODS},
    "datetime": _DATETIME_METHODS,
    "instant": {**_DATETIME_METHODS, **times.INSTANT_METHODS, "astimezone": zones.astimezone},
    "local time": zones.LOCAL_TIME_METHODS,
    "timedelta": times.TIMEDELTA_METHODS,
    "pattern": patterns.PATTERN_METHODS,
    "match": patterns.MATCH_METHODS,
    "hash": text.DIGEST_METHODS,
    "dict": lookups.METHODS,
    "JSON value": json_values.METHODS,
    "set": sets.METHODS,
    "frozenset": sets.METHODS,
    "list": builtins.LIST_METHODS,
    "tuple": builtins.TUPLE_METHODS,
    "Record": objects.RECORD_METHODS,
}

# With constant arguments these give the same value on every row and machine, so Python computes it now.
_PURE = {
    *(int, float, str, bool, abs, round, len, min, max, sum, any, all, divmod, range, tuple, format, repr),
    *(sorted, set, frozenset, ord, chr, slice, decimal.Decimal, re.compile, re.escape, str.maketrans),
    *(
        datetime.date,
        datetime.datetime,
        datetime.time,
        datetime.timedelta,
        datetime.timezone,
        datetime.datetime.strptime,
    ),
    *(datetime.date.fromisoformat, datetime.datetime.fromisoformat, string.capwords),
    *(datetime.date.fromisocalendar, int.from_bytes, bytes.fromhex),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller),
    *(value for value in vars(math).values() if callable(value) and not isinstance(value, type)),
}
# Where these have no translation for their arguments, Python is called from within the query.
_WITHOUT_EFFECT = {
    *(_PURE - {set, frozenset, tuple}),
    *(re.sub, re.split, re.findall, *text.FUNCTIONS, *urls.FUNCTIONS, datetime.datetime.fromtimestamp),
}
_IMMUTABLE = (
    str,
    bytes,
    int,
    float,
    decimal.Decimal,
    datetime.date,
    datetime.timedelta,
    re.Pattern,
    re.Match,
)
# These use the machine's clock or time zone, or give an iterator.
_IMPURE_METHODS = ("astimezone", "timestamp", "finditer", "scanner")
_PLAIN_CALLABLES = (
    type,
    python_types.BuiltinFunctionType,
    python_types.FunctionType,
    type(functools.cache(abs)),
)


def is_known(function: Any) -> bool:
    is_hashable = isinstance(function, _PLAIN_CALLABLES)
    return (is_hashable and (function in FUNCTIONS or function in _PURE)) or bool(missing.handler(function))


def call_function(t: Trace, function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    name = getattr(function, "__name__", "a function")
    try:
        if function in _PURE:
            return _fold(t, function, args, named)
    except NotConstant:
        pass

    def translate() -> Any:
        if (handler := FUNCTIONS.get(function) or missing.handler(function)) is None:
            raise Refusal(f"{name}() of a value that is not a constant")
        return _apply(t, name, handler, args, named)

    if function not in _WITHOUT_EFFECT:
        return translate()
    return python_calls.or_call(t, translate, name, function, args, named)


def call_method(t: Trace, receiver: Any, name: str, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    if isinstance(receiver, _IMMUTABLE) and name not in _IMPURE_METHODS:
        try:
            return _fold(t, getattr(constant(receiver), name), args, named)
        except NotConstant:
            pass
    translate = functools.partial(_translated_method, t, receiver, name, args, named)
    if (method := python_calls.method(receiver, name)) is None:
        return translate()
    return python_calls.or_call(t, translate, name, method, (receiver, *args), named)


def _translated_method(
    t: Trace, receiver: Any, name: str, args: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    if isinstance(receiver, tuple):
        receiver = structure(receiver)
    kind = kind_of(receiver)
    methods = _METHODS.get(kind, {})
    if (
        isinstance(receiver, Struct)
        and issubclass(receiver.cls, tuple)
        and receiver.cls not in (tuple, Record)
    ):
        methods = {**builtins.TUPLE_METHODS, **objects.NAMED_TUPLE_METHODS}
    if name not in methods:
        raise Refusal(f"the method {name}() of a {kind}")
    receiver = terms.lit(receiver) if kind == "str" else receiver
    return _apply(t, name, methods[name], (t.present(receiver), *args), named)


def _fold(t: Trace, function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    values, options = [_argument(arg) for arg in args], {key: constant(arg) for key, arg in named.items()}
    for arg in args:
        if isinstance(arg, Items) and arg.kind == "iterator":
            t.spend(arg)
    try:
        return folded(function(*values, **options), *args, *named.values())
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError, re.error):
        raise Raises from None


def _argument(value: Any) -> Any:
    if isinstance(value, Items) and value.kind == "iterator" and not value.is_spent:
        return iter(constant(Items(value.entries)))
    return constant(value)


def _apply(t: Trace, name: str, handler: Handler, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    try:
        _signature(handler).bind(t, *args, **named)
    except TypeError:
        raise Refusal(f"{name}() with these arguments") from None
    return handler(t, *args, **named)


_signature = functools.cache(inspect.signature)
