"""A dataset in a plan, and the calls that run it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from wayang_airflow.api import arguments
from wayang_airflow.api.arguments import Load, hints
from wayang_airflow.api.database_io import DatabaseWriters
from wayang_airflow.api.element_operators import ElementOperators
from wayang_airflow.api.file_io import FileWriters
from wayang_airflow.api.printing import as_text
from wayang_airflow.api.quanta_base import T
from wayang_airflow.api.record_operators import RecordOperators
from wayang_airflow.api.shape_operators import ShapeOperators
from wayang_airflow.api.table_io import TableWriters
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.sinks import Sink
from wayang_airflow.types.frames import LIBRARIES

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    from wayang_airflow.execution.explain.explanation import Explanation


@explains_misuse
class DataQuanta(
    ElementOperators[T], RecordOperators[T], ShapeOperators[T], FileWriters, TableWriters, DatabaseWriters
):
    """A dataset that has not been computed yet. Each operator returns a new one; a sink runs the job."""

    def collect(self) -> list[T]:
        """Run the job and return the elements.

        >>> numbers.collect()
        [1, 2, 3]
        """
        return self._run(ops.Collect(self._op, hints=hints()))

    def to_arrow(self) -> pa.Table:
        """Run the job and return an Arrow table. Plain values come as the column `value`.

        >>> orders.to_arrow().column_names
        ['id', 'city', 'amount']
        """
        return self._run(ops.Collect(self._op, as_arrow=True, hints=hints("to_arrow")))

    def to_pandas(self) -> pd.DataFrame:
        """Run the job and return a pandas frame, whose types hold NULL: integers are Int64, never floats."""
        return LIBRARIES["pandas"].of(self.to_arrow())

    def to_polars(self) -> pl.DataFrame:
        """Run the job and return a Polars frame."""
        return LIBRARIES["polars"].of(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Run the job for a library that reads Arrow's C streams, as in `pyarrow.table(data)`."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    @property
    def schema(self) -> pa.Schema:
        """That of `to_arrow`. Nothing runs, unless only the rows can tell, as after a Python function.

        >>> orders.select("city").schema
        city: string
        """
        found = self._plan._job([self._first(None, "schema")], only_looks=True).known_type()
        if not found.is_pending:
            return found.schema
        # The limit must come after the step that learns the columns from all rows.
        records = self._then(ops.AsRecords(self._op, any_shape=True, hints=hints("schema")))
        return self._look(records._first(0, "schema")).schema

    @property
    def columns(self) -> list[str]:
        """The names in `schema`."""
        return self.schema.names

    def head(self, n: int = 5) -> list[T]:
        """Run a job for `limit(n)`, and return the elements. It writes no quarantine.

        >>> numbers.head(2)
        [1, 2]
        """
        return self._look(self._first(arguments.whole_number(n, "head", "n"), "head").but(as_arrow=False))

    def show(self, n: int = 10) -> None:
        """Print the rows of `head(n)`. In a task, that puts them in its log.

        >>> orders.show(1)
        id     city    amount
        int64  string  int64
        -----  ------  ------
        1      Oslo    5
        """
        print(as_text(self._look(self._first(arguments.whole_number(n, "show", "n"), "show"))))

    def foreach(self, f: Callable[[T], object], udf_load: Load = None) -> None:
        """Run the job and call `f` with each element, in this process.

        >>> numbers.limit(1).foreach(print)
        1
        """
        each = arguments.plain_function(f, "foreach").function
        self._run(ops.Collect(self._op, each=each, hints=hints("foreach", udf_load)))

    def explain(self) -> Explanation:
        """Plan the job that `collect` would run, and run nothing.

        >>> numbers.count().explain().to_dict()["platforms"]
        ['local']
        """
        return self._plan._job([ops.Collect(self._op, hints=hints())]).explain()

    def write_to(self, sink: Sink) -> Self:
        """Add a sink to the job that `plan.build_and_execute()` runs. Returns this same data."""
        if not isinstance(sink, Sink):
            raise arguments.refuse(
                "write_to", f"takes a sink such as ParquetSink(url), not {type(sink).__name__}."
            )
        self._plan._pending.append(self._writing(sink))
        return self

    def _write(self, sink: Sink) -> dict[str, Any]:
        return self._run(self._writing(sink))

    def _writing(self, sink: Sink) -> ops.Write:
        source = self._op
        if sink.accepts == "lines":
            formatter = arguments.function(getattr(sink, "formatter_udf", str), "formatter_udf")
            source = ops.Map(source, formatter, hints=hints("format", getattr(sink, "udf_load", None)))
        if sink.computed_columns:
            source = ops.EditColumns(source, sink.computed_columns, hints=hints("delete_when"))
        return ops.Write(
            source, sink, hints=hints(sink.kind, prefer_dataset=getattr(sink, "prefer_dataset", False))
        )

    def _first(self, n: int | None, method: str) -> ops.Collect:
        rows = self._op if n is None else ops.Limit(self._op, n, hints=hints(method))
        return ops.Collect(rows, as_arrow=True, hints=hints("to_arrow"))

    def _look(self, root: ops.Operator) -> Any:
        return self._plan._execute(self._plan._job([root], only_looks=True))[0]

    def _run(self, root: ops.Operator) -> Any:
        return self._plan._execute(self._plan._job([root]))[0]
