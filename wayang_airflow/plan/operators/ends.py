"""Where a plan's elements come from, and where they go."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.operators.base import Operator, operator
from wayang_airflow.plan.operators.traits import InputScope, Ordering, Role, RowCount, Traits

if TYPE_CHECKING:
    from wayang_airflow.plan.sinks import Sink
    from wayang_airflow.plan.sources import OpenSource, Scan, Source


@operator
class Read(Operator):
    """A source's elements. Engines read `scan`, whose type is the operator's."""

    KIND = "read"
    TRAITS = Traits(InputScope.ROW, RowCount.STATED, role=Role.SOURCE)
    INPUTS = ()
    source: Source
    opened: OpenSource | None = None
    columns: tuple[str, ...] | None = None
    conditions: tuple[Expr, ...] = ()
    scan: Scan | None = None


@operator
class Collection(Operator):
    """`elements` is a list, or an Arrow table with the operator's `type.schema`."""

    KIND = "load_collection"
    TRAITS = Traits(InputScope.ROW, RowCount.STATED, role=Role.SOURCE)
    INPUTS = ()
    elements: Any


@operator
class Held(Operator):
    """The kept result of an earlier stage. Only the job itself handles it."""

    KIND = "held"
    TRAITS = Traits(InputScope.ROW, RowCount.STATED, role=Role.SOURCE)
    INPUTS = ()
    #: The same data, by channel.
    copies: dict[str, Any]
    rows: int
    #: Whether every round of a loop reads it.
    invariant: bool = False
    #: Whether it might have had more columns, had there been rows to learn them from.
    lacks_columns: bool = False


@operator
class Collect(Operator):
    """Brings elements to the calling process, as a list or as an Arrow table, or calls `each` on them."""

    KIND = "collect"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT, role=Role.END)
    source: Operator
    as_arrow: bool = False
    each: Callable[[Any], Any] | None = None

    @property
    def needs_records(self) -> bool:
        return self.as_arrow


@operator
class Write(Operator):
    """Its input already has the form that the sink accepts."""

    KIND = "write"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT, role=Role.END)
    source: Operator
    sink: Sink

    @property
    def needs_records(self) -> bool:
        return self.sink.accepts == "records"
