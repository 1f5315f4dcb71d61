"""Takes in the data frames of other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wayang_airflow.core import privacy
from wayang_airflow.core.errors import DataError
from wayang_airflow.core.origin import caller

if TYPE_CHECKING:
    import pyarrow as pa

_FRAMES = {
    "pyarrow": ("Table", "RecordBatch", "RecordBatchReader"),
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
}


def as_arrow_table(value: Any) -> pa.Table | None:
    """The frame as an Arrow table in our canonical types; None for anything that is no frame."""
    classes = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(value).__mro__)
    library, name = next(((lib, name) for lib, name in classes if name in _FRAMES.get(lib, ())), (None, None))
    if library is None:
        return None
    import pyarrow as pa

    from wayang_airflow.types.widening import normalized_table

    place = f"load_collection at {caller()}"
    try:
        if library == "pandas":
            # A named index is data; an unnamed one only numbers the rows.
            table = pa.Table.from_pandas(
                value.reset_index() if any(value.index.names) else value, preserve_index=False
            )
        else:
            table = pa.table(value.collect() if name == "LazyFrame" else value)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        said = privacy.without_values(str(error.args[0]))
        column = "".join(f" {each}." for each in error.args[1:])  # Arrow names the column apart
        message = f"The frame for {place} has no Arrow form: {said}.{column} Give each column one type."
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
