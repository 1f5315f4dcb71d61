"""Where a plan starts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, overload

from wayang_airflow.api import arguments
from wayang_airflow.api.arguments import hints
from wayang_airflow.api.context import WayangContext, session_of
from wayang_airflow.api.data_quanta import DataQuanta
from wayang_airflow.api.database_io import DatabaseReaders
from wayang_airflow.api.experiment import Experiment
from wayang_airflow.api.file_io import FileReaders
from wayang_airflow.api.quanta_base import T, operator_of
from wayang_airflow.api.table_handles import TableHandles
from wayang_airflow.api.table_io import TableReaders
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.core.origin import caller
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.sources import Source
from wayang_airflow.types.frames import as_arrow_table
from wayang_airflow.types.record_type import RecordType

if TYPE_CHECKING:
    from wayang_airflow.execution.explain.explanation import Explanation
    from wayang_airflow.execution.run.job import Job

_UDF_SUFFIXES = (".py", ".zip", ".whl", ".jar")


@explains_misuse
class PlanBuilder(FileReaders, TableReaders, DatabaseReaders, TableHandles):
    """Reads sources into DataQuanta, and runs their jobs in a context.

    >>> PlanBuilder().load_collection(["a b", "c"]).flat_map(str.split).count().collect()
    [3]
    """

    def __init__(self, context: WayangContext | None = None, job_name: str | None = None) -> None:
        if context is not None and not isinstance(context, WayangContext):
            raise arguments.refuse("PlanBuilder", f"takes a WayangContext, not {type(context).__name__}.")
        self._context = context or WayangContext()
        self._job_name = job_name or "job"
        self._udf_files: list[str] = []
        self._udf_objects: list[Any] = []
        self._experiment: Experiment | None = None
        self._pending: list[ops.Write] = []
        #: One for each job that has run, failed ones included.
        self.explanations: list[Explanation] = []

    def with_job_name(self, job_name: str) -> PlanBuilder:
        """Name the jobs in explanations, logs and history."""
        self._job_name = str(job_name)
        return self

    def with_udf_files(self, *paths: str | os.PathLike[str]) -> PlanBuilder:
        """Send .py, .zip, .whl and .jar files to the workers."""
        for path in map(os.path.abspath, arguments.listed(paths)):
            if not path.endswith(_UDF_SUFFIXES):
                raise arguments.refuse(
                    "with_udf_files", f"takes {', '.join(_UDF_SUFFIXES)} files, not {path}."
                )
            if not os.path.isfile(path):
                raise arguments.refuse("with_udf_files", f"cannot find {path}. Correct the path.")
            self._udf_files.append(path)
        return self

    def with_udf_modules_of(self, *objects: Any) -> PlanBuilder:
        """Send the modules that define these functions, classes or objects to the workers."""
        self._udf_objects += objects
        return self

    def with_experiment(self, experiment: Experiment) -> PlanBuilder:
        """Record the timings and row counts of every job in `experiment`."""
        if not isinstance(experiment, Experiment):
            raise arguments.refuse("with_experiment", 'takes an Experiment, such as Experiment("run-1").')
        self._experiment = experiment
        return self

    @overload
    def load_collection(
        self, iterable: Sequence[T] | Iterator[T] | Set[T], record_type: None = None
    ) -> DataQuanta[T]: ...
    @overload
    def load_collection(
        self, iterable: Any, record_type: RecordType | type | None = None
    ) -> DataQuanta[Any]: ...
    def load_collection(self, iterable: Any, record_type: RecordType | type | None = None) -> DataQuanta:
        """Any objects. An Arrow table or a pandas or Polars frame gives Records.

        >>> plan.load_collection([(1, "a")], RecordType("id", "name")).collect()
        [Record(id=1, name='a')]
        """
        elements = as_arrow_table(iterable, f"load_collection at {caller()}")
        if elements is None:
            if (
                isinstance(iterable, dict)
                and iterable
                and all(isinstance(v, list) for v in iterable.values())
            ):
                raise arguments.refuse(
                    "load_collection",
                    "got a dict of lists, of which it would load the keys. For columns, pass "
                    "pyarrow.table(columns); otherwise list(d), d.items() or [d].",
                )
            try:
                elements = iter(iterable)
            except TypeError:
                raise arguments.refuse(
                    "load_collection", f"takes an iterable, not {type(iterable).__name__}."
                ) from None
            elements = list(elements)
        loaded: DataQuanta = DataQuanta(self, ops.Collection(elements, hints=hints()))
        return loaded if record_type is None else loaded.with_record_type(record_type)

    def read(self, source: Source) -> DataQuanta:
        """The elements of any Source, such as one that another package defines."""
        if not isinstance(source, Source):
            raise arguments.refuse("read", f"takes a Source, not {type(source).__name__}.")
        return self._read(source)

    def sql(
        self, query: str, /, parameters: Mapping[str, Any] | None = None, **tables: DataQuanta
    ) -> DataQuanta:
        """One SELECT in DuckDB's dialect over the named DataQuanta, with `$name` parameters.

        >>> plan.sql("select id from orders where amount > $least", {"least": 6}, orders=orders).collect()
        [Record(id=2)]
        """
        if not isinstance(query, str) or not isinstance(parameters, Mapping | None):
            raise arguments.refuse("sql", "takes the query as text, and its parameters as a dict.")
        sources = tuple(
            operator_of(table, self, f'The table "{name}" of sql') for name, table in tables.items()
        )
        return DataQuanta(
            self, ops.Query(sources, tuple(tables), query, dict(parameters or {}), hints=hints())
        )

    def build_and_execute(self) -> list[dict[str, Any]]:
        """Run every sink given to `write_to` as one job, and return their results in order.

        What they share is computed once, and all data is staged before the first commit.
        """
        if not self._pending:
            raise arguments.refuse("build_and_execute", "has no sink to run. Add one with write_to(sink).")
        roots, self._pending = self._pending, []
        return self._execute(self._job(roots))

    def _read(self, source: Source, prefer_dataset: bool = False) -> DataQuanta:
        return DataQuanta(self, ops.Read(source, hints=hints(source.kind, prefer_dataset=prefer_dataset)))

    def _job(self, roots: Sequence[ops.Operator], only_looks: bool = False) -> Job:
        from wayang_airflow.execution.run.job import Job, JobRequest

        request = JobRequest(
            self._job_name, roots, tuple(self._udf_files), tuple(self._udf_objects), only_looks
        )
        return Job(session_of(self._context), request)

    def _execute(self, job: Job) -> list[Any]:
        try:
            return job.run()
        finally:
            if job.explanation is not None:
                self.explanations.append(job.explanation)
                if self._experiment is not None:
                    self._experiment.add(job.explanation)
