"""Values as the log spells them: in partitions, and in statistics."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.storage.files.pruning import ColumnRange
from wayang_airflow.storage.tables.fields import Field, python_value, raw_values
from wayang_airflow.storage.tables.staging import StagedFile
from wayang_airflow.storage.tables.summaries import range_between
from wayang_airflow.types.arrays import array_of

_ZONE = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
# Writers pass decimals through doubles, floats through short text, and cut times to milliseconds.
_EXACT_DIGITS = 15
_FLOAT_SLACK = 1e-6
_MILLISECOND = 1000
_CUT_LENGTH, _CUT_MARKS = 32, "\x7f\ufffd"


@functools.lru_cache(maxsize=4096)
def parse(text: str | None, type: pa.DataType) -> Any:
    """The raw value of a partition. A timestamp with no zone is in UTC."""
    if not text:
        return None
    if types.is_timestamp(type):
        type = pa.timestamp("us", "UTC" if _ZONE.search(text) else None)
    return raw_values(array_of([text], pa.string()).cast(type))[0]


def serialize(raw: Any, type: pa.DataType) -> str | None:
    if raw is None:
        return None
    if types.is_timestamp(type):
        text = array_of([raw], pa.timestamp("us"))[0].cast(pa.string()).as_py()
        return text.replace(" ", "T") + "Z" if type.tz else text
    if isinstance(raw, Decimal):
        return f"{raw:f}"
    text = array_of([raw], type)[0].cast(pa.string()).as_py()
    return _NOT_FINITE.get(text, text) if types.is_floating(type) else text


def to_json(value: Any) -> str:
    """Letters stay as they are, since deltalake misreads some escaped surrogate pairs."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def statistics_of(add: dict[str, Any]) -> dict[str, Any]:
    """Statistics are optional, so unreadable ones count as none. A checkpoint may hold only typed ones."""
    if not add.get("stats"):
        return add.get("stats_parsed") or {}
    try:
        statistics = json.loads(add["stats"], parse_float=Decimal)
    except ValueError:
        return {}
    return statistics if isinstance(statistics, dict) else {}


def range_of(statistics: dict[str, Any], field: Field) -> ColumnRange:
    if field.children:
        return ColumnRange()
    lower, upper, nulls = (
        (statistics.get(part) or {}).get(field.stored_name)
        for part in ("minValues", "maxValues", "nullCount")
    )
    lower, upper = _bound(lower, field.type, -1), _bound(upper, field.type, 1)
    has_values = nulls is None or nulls != statistics.get("numRecords")
    return range_between(lower, upper, field.type, nulls != 0, has_values, True)


def _bound(value: Any, type: pa.DataType, outwards: int) -> Any:
    if isinstance(value, str):
        if not types.is_temporal(type):
            return _text_bound(value, outwards) if types.is_string(type) else None
        try:
            raw = parse(value, type)
        except pa.ArrowInvalid:
            return None
        return raw + outwards * _MILLISECOND if raw is not None and types.is_timestamp(type) else raw
    if not isinstance(value, int | float | Decimal) or isinstance(value, bool) or not math.isfinite(value):
        return None
    if types.is_floating(type):
        return float(value) + outwards * max(abs(float(value)) * _FLOAT_SLACK, 1e-44)
    if types.is_decimal(type):
        return (
            Decimal(value) + outwards * Decimal(1).scaleb(-type.scale)
            if type.precision <= _EXACT_DIGITS
            else None
        )
    return value if types.is_integer(type) and isinstance(value, int) else None


def _text_bound(text: str, outwards: int) -> str:
    """Writers cut long text, and the letter that some add is not above every other."""
    start = text.rstrip(_CUT_MARKS)
    may_be_cut = start != text or len(text) >= _CUT_LENGTH
    return start + "\U0010ffff" if outwards > 0 and may_be_cut and not text.endswith("\U0010ffff") else text


def serialize_statistics(file: StagedFile, fields: Sequence[Field]) -> str:
    statistics: dict[str, Any] = {"numRecords": file.rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for field in fields:
        if (summary := file.columns.get(field.name)) is None:
            continue
        statistics["nullCount"][field.stored_name] = summary.nulls
        lower, upper = (
            _serialize_bound(summary.minimum, field.type, 0),
            _serialize_bound(summary.maximum, field.type, 1),
        )
        # NaN is the greatest value, and JSON has no way to say so.
        if lower is not None and upper is not None and not summary.nans:
            statistics["minValues"][field.stored_name] = lower
            statistics["maxValues"][field.stored_name] = upper
    return to_json(statistics)


def _serialize_bound(raw: Any, type: pa.DataType, upwards: int) -> Any:
    if raw is None or isinstance(raw, bytes) or (isinstance(raw, float) and not math.isfinite(raw)):
        return None
    if isinstance(raw, Decimal):
        return float(raw) if len(raw.normalize().as_tuple().digits) <= _EXACT_DIGITS else None
    if types.is_timestamp(type):
        rounded = (raw + upwards * (_MILLISECOND - 1)) // _MILLISECOND * _MILLISECOND
        moment = python_value(rounded, pa.timestamp("us"))
        return moment and moment.isoformat(timespec="milliseconds") + ("Z" if type.tz else "")
    if types.is_date(type):
        return (day := python_value(raw, type)) and day.isoformat()
    return raw
