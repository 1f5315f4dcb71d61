"""What a sink promises. Workers write uniquely named files and report them; the driver commits.

A job calls `begin`, runs the writer, calls `prepare` on every sink, and only then `commit` on each.
Whatever did not commit gets `abort`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.core.intervals import Interval
    from wayang_airflow.expressions.nodes import Expr
    from wayang_airflow.plan.operators import Write


@dataclass(frozen=True)
class SinkWork:
    """What writing to a sink takes, as far as its arguments tell. The optimizer prices it."""

    #: A file format's name, and the codec of a file that is compressed as a whole.
    format: str | None = None
    codec: str | None = None
    #: One "file" is written by the driver.
    commit: Literal["file", "folder", "table"] | None = None
    is_partitioned: bool = False
    is_remote: bool = False
    #: Of each row that it writes, where it reads those that it is not given from the files which it replaces.
    columns: int = 0


class Sink(ABC):
    """A description of a target. Making one checks its arguments, but does no I/O and imports no engine."""

    #: The operator's kind in explanations and cost keys, such as "write_parquet".
    kind: ClassVar[str]
    #: What the batches hold. "records": named columns. "lines": one string column, made by the sink's
    #: `formatter_udf` attribute. "objects": one binary column with a pickle of each element.
    accepts: ClassVar[Literal["records", "lines", "objects"]] = "records"
    #: Whether it may remove or change rows that other writers have committed.
    replaces_rows: bool = False
    #: Whether it is a step of another sink's write, and so no output of the job.
    is_internal: ClassVar[bool] = False

    @property
    @abstractmethod
    def target(self) -> str:
        """Names the target in messages and explanations. It holds no secret and no connection id."""

    def dataset_name(self, env: JobEnvironment) -> tuple[str, str] | None:
        """Its namespace and name in lineage, where its target does not say which server has it."""
        return None

    @abstractmethod
    def begin(self, env: JobEnvironment, schema: pa.Schema) -> PendingWrite:
        """Check that rows of this schema can go there. Nothing that readers see changes before `commit`.

        A stage that is run again aborts its write and begins another.
        """

    @property
    def work(self) -> SinkWork:
        return SinkWork()

    @property
    def computed_columns(self) -> tuple[tuple[str, Expr], ...]:
        """Those that the plan is to work out for it, beside the rows' own."""
        return ()

    def steps(self, env: JobEnvironment, rows: Interval) -> Sequence[Write]:
        """The further plans that it expects to run for so many rows, for a job that is only explained."""
        return ()

    def stored_schema(self, env: JobEnvironment) -> pa.Schema | None:
        """The columns that new rows must fit, if the target is there and keeps its own."""
        return None


class Writer(ABC):
    """Stages rows. It pickles, unless its write is `on_driver`."""

    @abstractmethod
    def write(self, batches: Iterable[pa.RecordBatch]) -> Any:
        """Stage one worker's batches (there may be none) and return a small, picklable report.

        A failed task may be run again: only what the reports name counts.
        """


class PendingWrite(ABC):
    writer: Writer
    #: Whether one call of `writer.write`, in the calling process, must get every batch in order.
    on_driver: bool = False
    #: Whether the writer needs this machine's disk.
    local_files: bool = False
    #: Columns to bring together first, where that is cheap, so that a partition gets few files.
    cluster_by: tuple[str, ...] = ()
    #: More of the same, for partitions that are computed: each pickles, and gives a batch's int32 keys.
    cluster_keys: tuple[Callable[[pa.RecordBatch], pa.Array], ...] = ()

    @abstractmethod
    def prepare(self, reports: Sequence[Any]) -> None:
        """Do everything that can still refuse the write, and change nothing that readers see."""

    @abstractmethod
    def commit(self) -> dict[str, Any]:
        """Publish. Returns plain JSON with at least `target` and `rows`."""

    @abstractmethod
    def abort(self) -> None:
        """Remove what was staged, reported or not; after a failed `commit`, only what is surely unused."""
