"""New values as SQLite stores them, refused where it would store something else."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.databases.sqlite.columns import SqliteColumn
from wayang_airflow.storage.databases.transaction import as_json
from wayang_airflow.types.fitting import fit

_FLOAT_DIGITS = 15
_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


def declaration(arrow: pa.DataType) -> str | None:
    """A declared type that reads back as `arrow`, or as a wider type of its kind."""
    if types.is_decimal128(arrow) and 0 <= arrow.scale <= arrow.precision:
        # "BLOB" in the name stops SQLite from rounding the longest values, which are kept as text.
        return (
            f"DECIMAL{'' if arrow.precision <= _FLOAT_DIGITS else '_BLOB'}({arrow.precision},{arrow.scale})"
        )
    if types.is_timestamp(arrow):
        return "TIMESTAMPTZ" if arrow.tz else "TIMESTAMP"
    kinds = {
        "BOOLEAN": types.is_boolean,
        "INTEGER": types.is_integer,
        "REAL": types.is_floating,
        "TEXT": types.is_string,
        "BLOB": types.is_binary,
        "DATE": types.is_date,
        "TIME": types.is_time,
        "": types.is_null,
    }
    return next((name for name, is_kind in kinds.items() if is_kind(arrow)), None)


def fitted(values: pa.Array, column: SqliteColumn, table: str) -> pa.Array:
    if types.is_nested(values.type) and "JSON" in column.declared:
        values = as_json(values)
    return fit(values, _target(column, values.type), column.name, table)


def is_verbatim(column: SqliteColumn, given: pa.DataType) -> bool:
    """Whether such values are read back as `fitted` gives them."""
    target = _target(column, given)
    is_plain = not (types.is_temporal(target) or types.is_decimal(target) or types.is_nested(target))
    return bool(target == column.meant or (column.meant is None and is_plain))


def to_python(values: pa.Array, column: SqliteColumn, table: str) -> list[Any]:
    values = fitted(values, column, table)
    arrow = values.type
    if types.is_floating(arrow) and pc.any(pc.is_nan(values)).as_py():
        _refuse(column, table, "NaN, which SQLite would store as NULL")
    if types.is_string(arrow) and column.affinity not in ("TEXT", "BLOB"):
        numbers = values.filter(pc.match_substring_regex(values, _NUMBER))
        if len(numbers):
            text = numbers[0].as_py()
            _refuse(column, table, f"{privacy.shape(text)}, which SQLite would store as a number", text)
    if declaration(arrow) is None:
        _refuse(column, table, f"{arrow}, for which SQLite has no type")
    if types.is_decimal(arrow):
        return [None if value is None else _number(value, column, table) for value in values.to_pylist()]
    if types.is_temporal(arrow):
        return [None if value is None else str(value) for value in values.to_pylist()]
    return values.to_pylist()


def _target(column: SqliteColumn, given: pa.DataType) -> pa.DataType:
    if column.meant is not None and not (types.is_boolean(column.meant) and types.is_integer(given)):
        # Text is how SQLite holds dates, so other programs' spelling of them is kept.
        return given if types.is_string(given) and types.is_time(column.meant) else column.meant
    widest = _read_back(given)
    if column.affinity == "INTEGER":
        return given if types.is_boolean(given) else pa.int64()
    if column.affinity == "TEXT":
        return widest if types.is_temporal(given) or types.is_decimal(given) else pa.string()
    return pa.float64() if column.affinity == "REAL" else widest


def _read_back(given: pa.DataType) -> pa.DataType:
    """From a column that was declared for such values."""
    if types.is_integer(given):
        return pa.int64()
    meant = SqliteColumn("", declaration(given) or "").meant
    return given if meant is None else meant


def _number(value: Decimal, column: SqliteColumn, table: str) -> int | float | str:
    if column.affinity != "TEXT":
        if value == int(value) and abs(int(value)) < 2**63:
            return int(value)
        # Larger floats are whole numbers, which a numeric column would turn into other integers.
        if Decimal(repr(float(value))) == value and abs(float(value)) < 2**53:
            return float(value)
        if column.affinity != "BLOB":
            _refuse(column, table, f"{privacy.shape(value)}, which SQLite would round to a float", value)
    return f"{value:f}"


def _refuse(column: SqliteColumn, table: str, what: str, value: object = None) -> NoReturn:
    raise DataError(
        f'The column "{column.name}" (writing {table}) holds {what}. Convert the values first, or give the '
        "column another type."
    ).about(value)
