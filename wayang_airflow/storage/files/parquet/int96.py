"""INT96 timestamps, which Arrow silently wraps (as nanoseconds) or cuts (as microseconds).

Reading a column in seconds too, which never wraps, tells the true value.
"""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.files.columns.arrays import integer

_BILLION = 10**9
_WORD = 1 << 64
# Spark's own sum overflows past the year 287,000, leaving days and nanoseconds negative.
_NEGATIVE_DAYS = (1 << 32) * 86_400
_LAST_NANOSECOND_SECOND = (1 << 63) // _BILLION - 1


class FinerThanMicroseconds(DataError):
    """The column needs to be read as nanoseconds."""


def exact_timestamps(
    batch: pa.RecordBatch, nanos: pa.RecordBatch, seconds: pa.RecordBatch, url: str
) -> pa.RecordBatch:
    """`batch`, once its INT96 columns, which the other two hold in other units, prove true."""
    for name in nanos.schema.names:
        what = f'Column "{name}" of {url}'
        for values, fine, coarse in zip(*(_timestamps(b.column(name)) for b in (batch, nanos, seconds))):
            if fine.type == coarse.type:  # an ordinary timestamp within the same struct
                continue
            exact = _exact(values, fine.view(pa.int64()), coarse.view(pa.int64()), what)
            if exact is not values and not pa.types.is_timestamp(batch.column(name).type):
                raise DataError(f"{what} holds a nested timestamp that is out of range.")
            if exact is not values:
                batch = batch.set_column(batch.schema.get_field_index(name), name, exact)
    return batch


def _exact(values: pa.Array, nanos: pa.Array, seconds: pa.Array, what: str) -> pa.Array:
    farthest = pc.max(pc.abs(seconds)).as_py() or 0
    if values.type.unit == "ns":
        if farthest > _LAST_NANOSECOND_SECOND:
            raise DataError(
                f"{what} holds a timestamp outside the years 1678 to 2261, which nanoseconds cannot. "
                'Declare it as pa.timestamp("us") in record_type.'
            )
        return values
    cut = pc.subtract(nanos, pc.multiply(values.view(pa.int64()), integer(1000)))
    if farthest < _NEGATIVE_DAYS // 4 and not pc.max(pc.abs(cut)).as_py():
        return values
    micros = [_microseconds(n, s, what) for n, s in zip(nanos.to_pylist(), seconds.to_pylist())]
    return pa.array(micros, pa.int64()).view(values.type)


def _microseconds(nanos: int | None, seconds: int, what: str) -> int | None:
    if nanos is None:
        return None
    total = seconds * _BILLION + (nanos - seconds * _BILLION) % _WORD
    if seconds >= _NEGATIVE_DAYS // 4:
        total -= _NEGATIVE_DAYS * _BILLION + (_WORD if total % 1000 else 0)
    if total % 1000:
        raise FinerThanMicroseconds(
            f"{what} holds a timestamp finer than a microsecond. "
            'Declare it as pa.timestamp("ns") in record_type.'
        )
    return (total // 1000 + _WORD // 2) % _WORD - _WORD // 2


def _timestamps(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_timestamp(values.type):
        yield values
    elif pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from _timestamps(child)
    elif pa.types.is_nested(values.type):
        yield from _timestamps(values.values)
