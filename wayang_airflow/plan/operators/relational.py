"""Operators on the columns of Records."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Literal

from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.functions import ColumnKey, Key
from wayang_airflow.plan.joins import joined_columns
from wayang_airflow.plan.operators.base import Argument, Binary, NamedExprs, Operator, Variadic, operator
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, RowCount, Traits

if TYPE_CHECKING:
    from wayang_airflow.types.elements import ElementType
    from wayang_airflow.types.record_type import RecordType

JoinKind = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]


@operator
class AsRecords(Operator):
    """Brings any elements to the operator's table type. Inference inserts it where columns are needed.

    While its type is PENDING, the job hands it to `Executor.discover` and not to `run`.
    """

    KIND = "as_records"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT)
    source: Operator
    record_type: RecordType | None = None
    #: The only fields that are needed, when not all are.
    only: tuple[str, ...] | None = None
    #: The fields that later operators name. They stand in for the columns when there are no rows.
    expected: tuple[str, ...] = ()
    #: The names and Arrow types of columns that are there too in that case.
    known: tuple[tuple[str, Any], ...] = ()
    #: The names and Arrow types of the columns of a union of tables, whichever of them have rows.
    united: tuple[tuple[str, Any], ...] = ()
    #: The names and Arrow types of earlier columns that hold maps, which in Python look like lists of pairs.
    maps: tuple[tuple[str, Any], ...] = ()
    #: The zones of earlier columns that are bare offsets, such as "+05:30".
    offsets: tuple[str, ...] = ()
    #: Whether tuples and plain values are welcome too, under made-up names.
    any_shape: bool = False
    #: Whether rows that lack the declared names give their values in order, whatever those are called.
    by_position: bool = False
    #: The place of the operator that needs the Records, which is the one that the user wrote.
    needed_by: str | None = None

    @property
    def place(self) -> str:
        return self.needed_by or super().place


@operator
class Project(Operator):
    """Records of exactly these columns."""

    KIND = "select"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT, is_relational=True, names_its_columns=True)
    source: Operator
    columns: NamedExprs

    @property
    def outputs(self) -> NamedExprs:
        return self.columns


@operator
class EditColumns(Operator):
    """`with_columns`, `drop` and `rename`. Inference turns it into a Project once the columns are known."""

    KIND = "with_columns"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT, is_relational=True)
    source: Operator
    assign: NamedExprs = ()
    drop: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)


@operator
class Aggregate(Operator):
    """The keys, then the aggregates, which may be expressions over aggregate calls. No keys: one row."""

    KIND = "aggregate"
    TRAITS = Traits(
        InputScope.KEY, RowCount.PER_KEY, holds=Holds.OUTPUT, is_relational=True, names_its_columns=True
    )
    source: Operator
    keys: NamedExprs
    aggregates: NamedExprs

    @functools.cached_property
    def traits(self) -> Traits:
        return self.TRAITS if self.keys else replace(self.TRAITS, scope=InputScope.WHOLE, rows=RowCount.ONE)

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return (ColumnKey(tuple(expr for _, expr in self.keys)),) if self.keys else ()

    @property
    def outputs(self) -> NamedExprs:
        return (*self.keys, *self.aggregates)


@operator
class JoinRecords(Binary):
    """Flat Records, whose columns `joins.joined_columns` lists."""

    KIND = "join_records"
    TRAITS = Traits(
        InputScope.KEY,
        RowCount.MATCHES,
        holds=Holds.SMALLER_INPUT,
        is_relational=True,
        names_its_columns=True,
    )
    left_on: tuple[Expr, ...]
    right_on: tuple[Expr, ...]
    how: JoinKind = "inner"
    suffix: str = "_right"

    @functools.cached_property
    def traits(self) -> Traits:
        if self.how == "cross":
            return replace(self.TRAITS, scope=InputScope.WHOLE, rows=RowCount.PRODUCT)
        return replace(self.TRAITS, rows=RowCount.FEWER) if self.how in ("semi", "anti") else self.TRAITS

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return ColumnKey(self.left_on), ColumnKey(self.right_on)

    def copied_columns(self, side: int) -> Mapping[str, str]:
        """They are NULL in the rows that an outer join makes without a row of that side."""
        if self.left.type.is_pending or self.right.type.is_pending:
            return {}
        columns = joined_columns(self, list(self.left.type.leaves), list(self.right.type.leaves))
        pairs = ((c.name, (c.left, c.right)[side]) for c in columns if None in (c.left, c.right))
        return {name: source for name, source in pairs if source is not None}


@operator
class DropDuplicates(Operator):
    """For each key, the row with the greatest `keep_max`, then the greatest other columns in order.

    NULL is less than any value here, and NaN greater than any number.
    """

    KIND = "drop_duplicates"
    TRAITS = Traits(
        InputScope.KEY, RowCount.PER_KEY, holds=Holds.INPUT, is_relational=True, passes_elements=True
    )
    source: Operator
    keys: tuple[Expr, ...]
    keep_max: tuple[Expr, ...] = ()

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return (ColumnKey(self.keys),)

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (*self.keys, *self.keep_max)


@operator
class Query(Variadic):
    """One SELECT in DuckDB's dialect. `tables` names each of `sources`."""

    KIND = "sql"
    TRAITS = Traits(InputScope.WHOLE, RowCount.UNKNOWN, is_relational=True)
    tables: tuple[str, ...]
    text: str
    parameters: Mapping[str, Any]
    #: The tables' types before their columns were pruned. The text may name columns that it does not need.
    unpruned: tuple[ElementType, ...] = ()
