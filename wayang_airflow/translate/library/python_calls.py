"""Translating in part: a library call that has no translation is made from within the engine's query.

Only calls that depend on their arguments alone and change nothing are taken, so a stage may run again. What
type a call gives is guessed by trying it. A row on which it gives another, or raises, is odd.
"""

from __future__ import annotations

import csv
import datetime
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import (
    BOOLEAN,
    DATE,
    DURATION,
    FLOAT64,
    INSTANT,
    INT64,
    STRING,
    TIMESTAMP,
)
from wayang_airflow.plan.python_calls import PythonCall
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import decimals, floats, lists, times
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    MOMENTS,
    ConditionalItem,
    EncodedText,
    Items,
    Method,
    PythonValue,
    Struct,
    forbid_changes,
    is_data,
    is_fixed,
    is_symbolic,
    kind_of,
    values_in,
)

# By name, so that none is imported here. Slow ones, such as compression, gain more from worker processes.
_FUNCTIONS = {
    "base64": "b32decode b32encode b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
    "binascii": "crc32 hexlify unhexlify",
    "builtins": "ascii bin hex oct",
    "codecs": "decode encode",
    "collections": "Counter",
    "dateutil.parser": "isoparse",
    "dateutil.relativedelta": "relativedelta",
    "email.utils": "parseaddr parsedate_to_datetime",
    "fnmatch": "fnmatch fnmatchcase",
    "hashlib": "blake2b blake2s sha224 sha384 sha3_256 sha3_512 sha512",
    "hmac": "digest new",
    "html": "escape unescape",
    "ipaddress": "IPv4Address IPv6Address ip_address ip_network",
    "json": "dumps",
    "numpy": "abs ceil clip exp floor log log10 log1p log2 mean median round sign sqrt std",
    "pathlib": "Path PurePath PurePosixPath",
    "posixpath": "join normpath",
    "shlex": "quote split",
    "statistics": "fmean mean median mode pstdev pvariance stdev variance",
    "textwrap": "dedent fill shorten wrap",
    "unicodedata": "category combining name normalize",
    "urllib.parse": "parse_qs parse_qsl quote_plus unquote unquote_plus urlencode urljoin urlunparse",
    "uuid": "UUID uuid3 uuid5",
    "zlib": "adler32 crc32",
    "zoneinfo": "ZoneInfo",
}
#: An object is made anew for each call that reads it, so nothing may change one. These classes cannot be.
_IMMUTABLE = {
    "builtins": "bytes tuple",
    "datetime": "datetime time timedelta",
    "dateutil.relativedelta": "relativedelta",
    "decimal": "Decimal",
    "ipaddress": "IPv4Address IPv4Network IPv6Address IPv6Network",
    "pathlib": "PurePosixPath",
    "urllib.parse": "ParseResult SplitResult",
    "uuid": "UUID",
    "zoneinfo": "ZoneInfo",
}
#: Of any other object, only these methods are called.
_READING_METHODS = ("count", "digest", "get", "hexdigest", "index", "most_common")
_MUTABLE = {
    "builtins": "dict list",
    "collections": "Counter",
    "numpy": "float64 int64",
    "pathlib": "PosixPath",
    "hmac": "HMAC",
    "_hashlib": "HASH",
    "_blake2": "blake2b blake2s",
}
_CLOCKS = ("now", "today", "utcnow")
#: What a call may be given as its `key`.
_KEYS = (len, abs, int, float, str.lower, str.casefold)

_MOMENT = datetime.datetime(2024, 1, 2, 3, 4, 5)
_SAMPLES: dict[pa.DataType, Sequence[Any]] = {
    BOOLEAN: (True, False),
    INT64: (1, 2, 12, 7, 65),
    FLOAT64: (1.5, 0.25, 20.0),
    DATE: (_MOMENT.date(),),
    TIMESTAMP: (_MOMENT,),
    INSTANT: (_MOMENT.replace(tzinfo=datetime.UTC),),
    STRING: (
        *("a", "12", "YWJj", "Ab, c-1\nd", "10.0.0.1", "https://a.example:80/b/c.txt?d=1#e"),
        *("2024-01-02", "2024-01-02T03:04:05+00:00", "Tue, 02 Jan 2024 03:04:05 +0000"),
    ),
}


def listed(table: Mapping[str, str], found: Any) -> str | None:
    """Its full name, if it is in the table and is still that library's own."""
    for module, names in table.items():
        for name in names.split():
            if getattr(sys.modules.get(module), name, table) is found:
                home = str(getattr(found, "__module__", module)).partition(".")[0]
                is_own = home in sys.stdlib_module_names or home == module.partition(".")[0]
                return f"{module}.{name}" if is_own else None
    return None


def name_if_pure(function: Any) -> str | None:
    return listed(_FUNCTIONS, function)


def call(t: Trace, name: str, function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """What a function that has no effect gives: a term if a column can hold it, or else a PythonValue."""
    refusal = Refusal(f"a call to {name}()")
    if not t.may_call_python:
        raise refusal
    given = [*args, *named.values()]
    if named:
        function = functools.partial(_with_keywords, function, tuple(named))
    made = PythonCall(function, tuple(_argument(t, value, refusal) for value in given), f"{name}()")
    read = [one for value in given for one in values_in(value) if isinstance(one, PythonValue)]
    results = _tried(made)
    if len(set(map(type, results))) != 1:
        raise refusal
    cls, arrow = type(results[0]), _column_type(results)
    if cls is Decimal:
        decimals.require_default_context()
        arrow = _decimal_type(results) if name in ("quantize", "round") else None
    if not made.inputs and ((arrow and cls is not list) or listed(_IMMUTABLE, cls)):
        return results[0]
    if t.is_looping or not (arrow or listed(_IMMUTABLE, cls) or listed(_MUTABLE, cls)):
        raise refusal
    if not arrow or cls is list:
        forbid_changes(*given)  # the result may be one of them
    if read:
        made = replace(made, title=read[0].call.title)
    # This call makes those objects again, and so fails wherever they do.
    checked = {value.failure for value in read if value.path == t.path}
    t.guards[:] = [guard for guard in t.guards if checked.isdisjoint(guard)]
    if arrow:
        return _asked(t, made, arrow)[0]
    made = replace(made, gives=cls)
    return PythonValue(made, t.path, _asked(t, PythonCall(_nothing, (made,), made.title), BOOLEAN)[1])


def or_call(
    t: Trace, translate: Callable[[], Any], name: str, function: Any, args: Sequence[Any], named: Any
) -> Any:
    """The translation of a call that has no effect or, if it has none, the call itself."""
    if any(isinstance(value, PythonValue) for value in (*args, *named.values())):
        return call(t, name, function, args, named)
    guards = list(t.guards)
    try:
        return translate()
    except Refusal:
        t.guards[:] = guards
        with suppress(Refusal):
            return call(t, name, function, args, named)
        raise


def operation(t: Trace, function: Any, translate: Callable[..., Any], *operands: Any) -> Any:
    """Likewise for an operator, given as its function in the module `operator`."""
    if not any(map(is_symbolic, operands)):  # a power of constants may be too large to try
        return translate(*operands)
    return or_call(t, lambda: translate(*operands), f"operator.{function.__name__}", function, operands, {})


def method(receiver: Any, name: str) -> Callable[..., Any] | None:
    """The method as a function that takes its receiver, if it is sure to have no effect."""
    if isinstance(receiver, PythonValue):
        is_pure = name in _READING_METHODS or listed(_IMMUTABLE, receiver.call.gives) is not None
    else:
        is_pure = kind_of(receiver) in ("str", "int", "float", "decimal", *MOMENTS, "pattern")
    if not is_pure or name in _CLOCKS or name.startswith("_"):
        return None
    return lambda owner, /, *args, **named: getattr(owner, name)(*args, **named)


def attribute(t: Trace, owner: PythonValue, name: str) -> Any:
    if name in owner.attributes:
        return owner.attributes[name]
    if callable(getattr(owner.call.gives, name, None)):
        return Method(owner, name)
    return call(t, "getattr", getattr, (owner, name), {})


def read_csv(t: Trace, lines: Any, /, **options: Any) -> Items:
    """`csv.reader([line])`"""
    if not (isinstance(lines, Items) and is_fixed(lines.entries) and len(lines.entries) == 1):
        raise Refusal("a call to csv.reader() with other than one line")
    fields = call(t, "csv.reader", _csv_fields, (lines.entries[0].value,), options)
    return t.lazily(lambda: Items([ConditionalItem(fields)], "iterator"), [lines])


def _csv_fields(line: str, **options: Any) -> list[str]:
    [fields] = csv.reader([line], **options)
    return fields


def _asked(t: Trace, made: PythonCall, arrow: pa.DataType) -> tuple[Term, Term]:
    """The call's value, and whether it failed. It is made only for the rows that get this far."""
    is_reached = terms.both(*t.path, terms.negate(terms.test("is_true", t.odd)) if t.guards else terms.TRUE)
    pair = pa.struct([("value", arrow), ("failed", BOOLEAN)])
    answer = terms.make("python_call", pair, terms.lit(made, INT64), is_reached, *made.inputs)
    t.guard(failure := terms.test("struct_field", answer, "failed"))
    return terms.make("struct_field", arrow, answer, "value", nullable=True), failure


def _argument(t: Trace, value: Any, refusal: Refusal) -> Any:
    if isinstance(value, PythonValue):
        return value.call
    if type(value) is slice and any(map(is_symbolic, (value.start, value.stop, value.step))):
        raise refusal
    if isinstance(value, EncodedText):
        return PythonCall(str.encode, (value.text,))
    if isinstance(value, Struct) and value.cls in (tuple, dict) and value.fields:
        make = functools.partial(_dict_of, tuple(value.fields)) if value.cls is dict else _tuple_of
        return PythonCall(make, tuple(_argument(t, item, refusal) for item in value.items))
    if isinstance(value, Items) and value.kind == "list" and value.entries:
        if is_fixed(value.entries):
            return PythonCall(_list_of, tuple(_argument(t, entry.value, refusal) for entry in value.entries))
        value = lists.as_term(value.entries)
    if isinstance(value, Term) and value.type == DURATION:
        return PythonCall(datetime.timedelta, (0, 0, _argument(t, times.ticks(value), refusal)))
    if isinstance(value, Term) and _is_passed_exactly(t, value):
        return value
    if any(value is key for key in _KEYS):
        return value
    if is_symbolic(value) or not (
        is_data(value) or (listed(_IMMUTABLE, type(value)) and type(value) is not tuple)
    ):
        raise refusal
    return value


def _is_passed_exactly(t: Trace, term: Term) -> bool:
    """A column keeps neither the last bits of a logarithm, nor which object stood for UTC."""
    item = term.type.value_type if pa.types.is_list(term.type) else term.type
    is_plain = item in _SAMPLES or kind_of(term) == "decimal"
    return is_plain and not (term.variables or times.has_another_utc(term) or floats.is_approximate(t, term))


def _tried(made: PythonCall) -> list[Any]:
    """What it gives for some plain values, but for None."""
    samples = {**_SAMPLES, STRING: (*_suitable_texts(made), *_SAMPLES[STRING])}

    def sample(arrow: pa.DataType, index: int) -> Any:
        if pa.types.is_list(arrow):
            return [sample(arrow.value_type, index + offset) for offset in range(2)]
        if pa.types.is_decimal(arrow):
            return terms.rescaled(sample(INT64, index), arrow.scale)
        return samples[arrow][index % len(samples[arrow])]

    results = []
    for turn in range(len(samples[STRING])):
        columns = {term: [sample(term.type, turn + at)] for at, term in enumerate(made.inputs)}
        with suppress(Exception):  # the sample does not suit this call
            results += made.results(columns, 1)
    return [result for result in results if result is not None]


def _suitable_texts(made: PythonCall) -> list[str]:
    """A constant text may be a date format, or a key that is looked up in a URL's query."""
    found = [each for arg in made.args if isinstance(arg, PythonCall) for each in _suitable_texts(arg)]
    for constant in (arg for arg in made.args if type(arg) is str):
        is_format = made.function == datetime.datetime.strptime
        found.append(_SAMPLES[INSTANT][0].strftime(constant) if is_format else f"/?&{constant}=1")
    return found


def _column_type(results: Sequence[Any]) -> pa.DataType | None:
    are_lists = type(results[0]) is list
    values = [item for result in results for item in result if item is not None] if are_lists else results
    arrow, *others = {INT64 if type(v) is int else terms.literal_type(v) for v in values} or {None}
    # A time that is in UTC for a sample is in any zone for the data.
    if others or arrow not in _SAMPLES or arrow == INSTANT:
        return None
    return pa.list_(arrow) if are_lists else arrow


def _decimal_type(results: Sequence[Decimal]) -> pa.DataType | None:
    """Of rounded values, which have no more digits than the context allows."""
    scale, *others = {-int(result.as_tuple().exponent) for result in results if result.is_finite()} or {-1}
    is_fixed_scale = not others and 0 <= scale < decimals.PYTHON_DIGITS
    return pa.decimal128(decimals.PYTHON_DIGITS, scale) if is_fixed_scale else None


def _with_keywords(function: Callable[..., Any], names: Sequence[str], *values: Any) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:])))


def _nothing(_: Any) -> None:
    return None


def _tuple_of(*items: Any) -> tuple[Any, ...]:
    return items


def _list_of(*items: Any) -> list[Any]:
    return list(items)


def _dict_of(keys: Sequence[Any], *items: Any) -> dict[Any, Any]:
    return dict(zip(keys, items))
