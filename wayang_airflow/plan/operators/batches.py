"""Operators whose function takes and gives a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from wayang_airflow.expressions.nodes import Col
from wayang_airflow.plan.functions import ColumnKey, Key, Udf
from wayang_airflow.plan.operators.base import Operator, operator
from wayang_airflow.plan.operators.relational import AsRecords
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, RowCount, Traits

if TYPE_CHECKING:
    from wayang_airflow.types.record_type import RecordType

FrameFormat = Literal["arrow", "pandas", "polars"]


@operator
class MapFrames(Operator):
    """While its type is PENDING, the job hands it to `Executor.discover` and not to `run`."""

    source: Operator
    udf: Udf
    format: FrameFormat
    record_type: RecordType | None = None
    #: The columns that later operators name. They stand in for the function's when it is never called.
    expected: tuple[str, ...] = ()

    @property
    def results(self) -> AsRecords:
        """What is asked of the function's results."""
        return AsRecords(self.source, self.record_type, expected=self.expected, needed_by=self.place)


@operator
class MapBatches(MapFrames):
    KIND = "map_batches"
    TRAITS = Traits(InputScope.PARTITION, RowCount.MULTIPLE, Ordering.KEPT, is_relational=True)
    batch_size: int | None = None


@operator
class MapGroups(MapFrames):
    """An engine first brings each group's rows together, in the order that they had."""

    KIND = "map_groups"
    TRAITS = Traits(InputScope.KEY, RowCount.MULTIPLE, holds=Holds.INPUT, is_relational=True)
    keys: tuple[str, ...] = ()
    #: The keys that each group's result must repeat. One that does not is a misfit.
    kept_keys: tuple[str, ...] = ()

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return (ColumnKey(tuple(map(Col, self.keys))),)
