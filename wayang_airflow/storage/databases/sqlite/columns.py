"""SQLite lets any column hold any value, so a column's type is what all of its values allow."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.errors import DataError
from wayang_airflow.sql.dialects.sqlite import text_literal
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.sqlite.session import SqliteSession

_CLASSES = {"integer": pa.int64(), "real": pa.float64(), "text": pa.string(), "blob": pa.binary()}
_PYTHON_CLASSES = {int: "integer", float: "real", str: "text", bytes: "blob"}
_DECIMAL = re.compile(r"(?:DECIMAL|NUMERIC)(?:_BLOB)?\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_NAMED = {
    "BOOL": pa.bool_(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
}
_EXACT_IN_A_FLOAT = 2**53
_COLUMNS_AT_ONCE = 400


@dataclass(frozen=True)
class SqliteColumn:
    name: str
    declared: str

    @property
    def affinity(self) -> str:
        """What SQLite turns values into when it can. The rules are its own, in its order."""
        for affinity, words in (("INTEGER", "INT"), ("TEXT", "CHAR|CLOB|TEXT"), ("BLOB", "BLOB|^$|^ANY$")):
            if re.search(words, self.declared):
                return affinity
        return "REAL" if re.search("REAL|FLOA|DOUB", self.declared) else "NUMERIC"

    @property
    def meant(self) -> pa.DataType | None:
        """The type that the declaration asks for, where SQLite has no such storage class."""
        if decimal := _DECIMAL.fullmatch(self.declared):
            precision, scale = int(decimal[1]), int(decimal[2] or 0)
            return pa.decimal128(precision, scale) if scale <= precision and 0 < precision <= 38 else None
        return _NAMED.get(self.declared)


@dataclass(frozen=True)
class Contents:
    """What one pass over a column found."""

    arrow: pa.DataType
    classes: frozenset[str]
    #: Why the values have no common type, if they have none.
    conflict: str | None = None


def declared_type(column: SqliteColumn) -> pa.DataType:
    """What it is read as while it has no values."""
    return _contents(column, None, None, None).arrow


def columns_of(session: SqliteSession, schema: str, table: str) -> list[SqliteColumn]:
    listed = session.rows(
        f"SELECT name, type FROM pragma_table_xinfo({text_literal(table)}, '{schema}') WHERE hidden <> 1"
    )
    return [SqliteColumn(name, declared.upper()) for name, declared in listed]


def profile(
    session: SqliteSession, rows: str, columns: Sequence[SqliteColumn]
) -> tuple[int, dict[str, Contents]]:
    """Count the rows, and look at every value."""
    count, found = 0, {}
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        some = columns[start : start + _COLUMNS_AT_ONCE]
        measures = ", ".join(measure for column in some for measure in _measures(column))
        [(count, *results)] = session.rows(f"SELECT count(*), {measures} FROM {rows} AS t")
        for place, column in enumerate(some):
            found[column.name] = _contents(column, *results[3 * place : 3 * place + 3])
    return count, found


def _measures(column: SqliteColumn) -> list[str]:
    value = f"t.{quote(column.name)}"
    meant = (
        "0" if column.meant is None else f"min({value} IS NULL OR coalesce({_is_meant(column, value)}, 0))"
    )
    long = f"typeof({value}) = 'integer' AND {value} NOT BETWEEN -{_EXACT_IN_A_FLOAT} AND {_EXACT_IN_A_FLOAT}"
    return [f"group_concat(DISTINCT typeof({value}))", meant, f"max({long})"]


def _is_meant(column: SqliteColumn, value: str) -> str:
    meant: pa.DataType = column.meant
    if types.is_boolean(meant):
        return f"typeof({value}) = 'integer' AND {value} IN (0, 1)"
    if types.is_decimal(meant):
        return f"wayang_is_decimal({value}, {meant.precision}, {meant.scale})"
    # A modifier makes SQLite carry 30 February over into March, which then differs from the text.
    day = f"substr({value}, 1, 10)"
    is_day = f"typeof({value}) = 'text' AND {day} >= '0001-' AND date({day}, '+0 days') = {day}"
    if types.is_date(meant):
        return f"{is_day} AND length({value}) = 10"
    clock = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
    if types.is_time(meant):
        return f"wayang_matches({value}, '{clock}')"
    zone = r"(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
    rest = f"[ T]{clock}{zone}" if meant.tz else f"([ T]{clock})?"
    return f"{is_day} AND wayang_matches(substr({value}, 11), '{rest}')"


def add_functions(session: SqliteSession) -> None:
    session.connection.create_function("wayang_is_decimal", 3, _is_decimal, deterministic=True)
    session.connection.create_function("wayang_matches", 2, _matches, deterministic=True)


def _matches(value: Any, pattern: str) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


def _is_decimal(value: Any, precision: int, scale: int) -> bool:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return False
    if not number.is_finite() or (isinstance(value, str) and f"{number:f}" != value):
        return False
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    return len(whole.lstrip("0")) <= precision - scale and len(fraction.rstrip("0")) <= scale


def _contents(
    column: SqliteColumn, listed: str | None, is_meant: int | None, has_long_integers: int | None
) -> Contents:
    classes = frozenset((listed or "null").split(",")) - {"null"}
    if column.meant is not None and (is_meant or not classes):
        return Contents(column.meant, classes)
    if not classes:
        is_typed = column.affinity != "BLOB" or "BLOB" in column.declared
        return Contents(_CLASSES.get(column.affinity.lower(), pa.null()) if is_typed else pa.null(), classes)
    if len(classes) == 1:
        return Contents(_CLASSES[min(classes)], classes)
    if classes == {"integer", "real"}:
        conflict = "both fractions and integers too long for a float" if has_long_integers else None
        return Contents(pa.float64(), classes, conflict)
    return Contents(pa.string(), classes, f"values of several types ({', '.join(sorted(classes))})")


def check_readable(contents: Mapping[str, Contents], target: str) -> None:
    for name, found in contents.items():
        if found.conflict:
            raise DataError(
                f'The column "{name}" of {target} holds {found.conflict}. Leave it out, or say which type '
                f"you mean with TableSource(query=...), as in CAST({quote(name)} AS TEXT)."
            )


def to_arrow(values: Sequence[Any], name: str, contents: Contents, target: str) -> pa.Array:
    found = {_PYTHON_CLASSES[cls] for cls in set(map(type, values)) - {type(None)}}
    arrow = contents.arrow
    try:
        if not found <= contents.classes:
            raise ValueError(f"it now holds {' and '.join(sorted(found))}")
        if types.is_decimal(arrow):
            return pa.array([None if value is None else Decimal(str(value)) for value in values], arrow)
        if types.is_time(arrow):
            return pa.array([value and datetime.time.fromisoformat(value) for value in values], arrow)
        return pa.array(values).cast(arrow)
    except (ValueError, ArithmeticError, pa.ArrowException) as error:
        raise DataError(
            f'The column "{name}" of {target} changed while it was read ({error}). Run the task again.'
        ) from error
