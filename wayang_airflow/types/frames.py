"""Between our tables and the data frames of other libraries. Each is imported only when it is used."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import ConfigurationError, DataError

if TYPE_CHECKING:
    import pyarrow as pa

# pandas' floats have NaN for NULL. A NaN of the data gets the bits of this float32, to be known again.
_STORED_NAN = 0x7FC0A5A5


class ArrowTables:
    """How a library's tables are made, cut and put together."""

    module = "pyarrow"
    classes: tuple[str, ...] = ("Table", "RecordBatch", "RecordBatchReader")

    def of(self, table: pa.Table) -> Any:
        return table

    def to_arrow(self, frame: Any) -> pa.Table:
        import pyarrow as pa

        return pa.table(frame)

    def part(self, frame: Any, start: int, stop: int) -> Any:
        return frame.slice(start, stop - start)

    def layout(self, frame: Any) -> Any:
        """Equal for frames that `joined` takes together. None for one that has not been computed."""
        return frame.schema if hasattr(frame, "__len__") else None

    def joined(self, frames: Sequence[Any]) -> Any:
        tables = list(map(self.to_arrow, frames))
        return self._library.concat_tables(tables).combine_chunks() if len(tables) > 1 else tables[0]

    @functools.cached_property
    def _library(self) -> Any:
        try:
            return import_module(self.module)
        except ImportError as error:
            raise ConfigurationError(
                f"A frame of {self.module} is asked for ({error}). Install it with: pip install {self.module}"
            ) from error


class PolarsFrames(ArrowTables):
    module, classes = "polars", ("DataFrame", "LazyFrame")

    def of(self, table: pa.Table) -> Any:
        return self._library.from_arrow(table)

    def to_arrow(self, frame: Any) -> pa.Table:
        return super().to_arrow(frame.collect() if isinstance(frame, self._library.LazyFrame) else frame)

    def layout(self, frame: Any) -> Any:
        return (frame.columns, frame.dtypes) if isinstance(frame, self._library.DataFrame) else None

    def joined(self, frames: Sequence[Any]) -> Any:
        return self._library.concat(frames, rechunk=len(frames) > 1)


class PandasFrames(ArrowTables):
    module, classes = "pandas", ("DataFrame",)

    def of(self, table: pa.Table) -> Any:
        """A column's dtype holds all of its values, and does not depend on which it has."""
        columns = dict(zip(table.schema.names, map(self._column, table.columns)))
        return self._library.DataFrame(columns, copy=False)

    def to_arrow(self, frame: Any) -> pa.Table:
        import pyarrow as pa

        # A named index is data; an unnamed one only numbers the rows.
        frame = frame.reset_index() if any(frame.index.names) else frame
        table = pa.Table.from_pandas(frame, preserve_index=False)
        for index, field in enumerate(table.schema):
            if pa.types.is_floating(field.type) and table[index].null_count:
                values = frame.iloc[:, index].to_numpy()
                if values.dtype.kind == "f" and (stored := _is_stored_nan(values)).any():
                    table = table.set_column(
                        index, field, pa.array(values, mask=(values != values) & ~stored)
                    )
        return table

    def part(self, frame: Any, start: int, stop: int) -> Any:
        return frame.iloc[start:stop].reset_index(drop=True)

    def layout(self, frame: Any) -> Any:
        return list(frame.index.names), frame.columns.tolist(), list(map(str, frame.dtypes.array))

    def joined(self, frames: Sequence[Any]) -> Any:
        return self._library.concat(frames) if len(frames) > 1 else frames[0]

    def _column(self, values: pa.ChunkedArray) -> Any:
        import numpy as np
        from pyarrow import types

        arrow, arrays = values.type, self._library.arrays
        if types.is_string(arrow) or types.is_timestamp(arrow) or types.is_duration(arrow):
            return values.to_pandas()
        if not (types.is_floating(arrow) or types.is_integer(arrow) or types.is_boolean(arrow)):
            return arrays.ArrowExtensionArray(values)
        is_null = values.is_null().to_numpy() if values.null_count else np.zeros(len(values), bool)
        if values.null_count:
            values = values.fill_null(False if types.is_boolean(arrow) else 0)
        # One copy, since a function may write to it.
        chunks = values.chunks or [values.combine_chunks()]
        numbers = np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])
        if not types.is_floating(arrow):
            return (arrays.BooleanArray if types.is_boolean(arrow) else arrays.IntegerArray)(numbers, is_null)
        numbers[np.isnan(numbers)] = np.uint32(_STORED_NAN).view(np.float32)
        numbers[is_null] = np.nan
        return numbers


def _is_stored_nan(numbers: Any) -> Any:
    import numpy as np

    with np.errstate(all="ignore"):
        return np.abs(numbers.astype(np.float32)).view(np.uint32) == _STORED_NAN


LIBRARIES = {"arrow": ArrowTables(), "pandas": PandasFrames(), "polars": PolarsFrames()}


@functools.lru_cache
def library_of(cls: type) -> ArrowTables | None:
    """None for a class that is no frame."""
    names = {(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__}
    return next(
        (each for each in LIBRARIES.values() if any((each.module, n) in names for n in each.classes)), None
    )


def as_arrow_table(value: Any, place: str) -> pa.Table | None:
    """The frame as an Arrow table in our canonical types; None for anything that is no frame."""
    if (library := library_of(value.__class__)) is None:
        return None
    import pyarrow as pa

    from wayang_airflow.types.widening import normalized_table

    try:
        table = library.to_arrow(value)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        said = privacy.without_values(str(error.args[0]))
        column = "".join(f" {each}." for each in error.args[1:])  # Arrow names the column apart
        remedy = "Give each column, and a named index, a name of its own and one type."
        message = f"The frame for {place} has no Arrow form: {said}.{column} {remedy}"
        raise DataError(message).about(privacy.value_in(str(error.args[0]))) from None
    if not table.num_columns:
        raise DataError(f"The frame for {place} has no columns. Give it at least one, or load an empty list.")
    for field in table.schema:
        # Only its extension type says what a period's number counts.
        if "pandas.period" in str(field.type):
            raise DataError(
                f'The column "{field.name}" of the frame for {place} holds periods, which no column can. '
                "Convert it with .dt.to_timestamp() or .astype(str)."
            )
    return normalized_table(table, place)
