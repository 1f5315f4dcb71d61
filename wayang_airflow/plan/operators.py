"""Operators: frozen nodes that know no platform.

Expressions in an operator are unbound; an engine binds them against its input's type. An operator
that holds an expression, or a ColumnKey, always gets an input whose type `is_table`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from wayang_airflow.core.intervals import Interval
from wayang_airflow.core.load_formula import LoadProfileEstimator
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.functions import Key, Udf

if TYPE_CHECKING:
    from wayang_airflow.plan.custom import CustomOperator
    from wayang_airflow.plan.sinks import Sink
    from wayang_airflow.plan.sources import OpenSource, Scan, Source
    from wayang_airflow.types.elements import ElementType
    from wayang_airflow.types.record_type import RecordType

NamedExprs = tuple[tuple[str, Expr], ...]
JoinKind = Literal["inner", "left", "right", "full", "semi", "anti", "cross"]

Self = TypeVar("Self", bound="Operator")


@dataclass(frozen=True)
class Hints:
    """What the user said about an operator, beyond what it computes."""

    origin: str = "an unknown line"
    name: str | None = None
    #: The method that the user called, where it is not the operator's own `KIND`.
    kind: str | None = None
    target_platforms: tuple[str, ...] = ()
    cardinality_estimator: Callable[..., Any] | None = None
    selectivity: Interval | None = None
    udf_load: LoadProfileEstimator | None = None
    record_type: RecordType | None = None
    udf_objects: tuple[Any, ...] = ()
    prefer_dataset: bool = False
    #: False once a guard has sent the operator back to Python.
    translate: bool = True
    #: After a guard has tripped: True where the real function must be called, False where there is none.
    calls_python: bool | None = None
    #: Whether all that read its results would make columns of them.
    is_tabulated: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    KIND: ClassVar[str]
    #: The fields that hold the operator's inputs.
    INPUTS: ClassVar[tuple[str, ...]] = ("source",)

    hints: Hints = Hints()
    #: Side inputs of the operator's functions. By the time it runs they are in `Udf.context`.
    broadcasts: tuple[tuple[str, Operator], ...] = ()
    #: Given when a job starts, and kept through every rewrite.
    id: int = 0
    #: The output's element type, set by `inference`. Read it through `type`.
    inferred: ElementType | None = None
    #: Whether the output has an order that must be kept: it comes from a sort, or from a zip with ids.
    ordered: bool = False
    #: What `inferred` and the translations were worked out from. Set it to None after changing either.
    basis: tuple[Any, ...] | None = None

    @property
    def type(self) -> ElementType:
        assert self.inferred is not None, f"{self} has no type yet"
        return self.inferred

    @property
    def kind(self) -> str:
        return self.hints.kind or self.KIND

    @property
    def place(self) -> str:
        """For messages: `filter "Late flights" at dags/delays.py:14`."""
        name = f' "{self.hints.name}"' if self.hints.name else ""
        return f"{self.kind}{name} at {self.hints.origin}"

    @functools.cached_property
    def inputs(self) -> tuple[Operator, ...]:
        return tuple(getattr(self, name) for name in self.INPUTS)

    @functools.cached_property
    def upstream(self) -> tuple[Operator, ...]:
        """The inputs, then the senders of broadcasts."""
        return (*self.inputs, *(sender for _, sender in self.broadcasts))

    @functools.cached_property
    def udfs(self) -> dict[str, Udf]:
        """The operator's Python functions, by the field that holds each."""
        return {name: value for name in _fields(self) if isinstance(value := getattr(self, name), Udf)}

    @property
    def is_opaque(self) -> bool:
        """Whether it runs Python that no engine can see into."""
        return any(udf.translation is None for udf in self.udfs.values())

    @property
    def is_guarded(self) -> bool:
        """Whether its translation may meet a row that only Python can judge."""
        return any(udf.translation and udf.translation.guard is not None for udf in self.udfs.values())

    def but(self: Self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        # Much faster than dataclasses.replace, and planning copies every operator several times.
        copy = object.__new__(type(self))
        state = self.__dict__
        copy.__dict__.update({name: state[name] for name in _fields(self)}, **changes)
        return copy

    def hinted(self: Self, **changes: Any) -> Self:
        return self.but(hints=dataclasses.replace(self.hints, **changes))

    def with_upstream(self: Self, upstream: Sequence[Operator]) -> Self:
        if all(new is old for new, old in zip(upstream, self.upstream)):
            return self
        count = len(self.inputs)
        broadcasts = tuple((name, new) for (name, _), new in zip(self.broadcasts, upstream[count:]))
        return self.but(broadcasts=broadcasts, **self._input_fields(upstream[:count]))

    def _input_fields(self, inputs: Sequence[Operator]) -> dict[str, Any]:
        return dict(zip(self.INPUTS, inputs))

    def __repr__(self) -> str:
        return f"<{self.id}: {self.place}>"


_FIELDS: dict[type, tuple[str, ...]] = {}


def _fields(op: Operator) -> tuple[str, ...]:
    if type(op) not in _FIELDS:
        _FIELDS[type(op)] = tuple(item.name for item in dataclasses.fields(op))
    return _FIELDS[type(op)]


@dataclass(frozen=True, eq=False)
class Binary(Operator):
    INPUTS = ("left", "right")
    left: Operator
    right: Operator


@dataclass(frozen=True, eq=False)
class Variadic(Operator):
    sources: tuple[Operator, ...]

    @functools.cached_property
    def inputs(self) -> tuple[Operator, ...]:
        return self.sources

    def _input_fields(self, inputs: Sequence[Operator]) -> dict[str, Any]:
        return {"sources": tuple(inputs)}


# Leaves


@dataclass(frozen=True, eq=False)
class Read(Operator):
    """A source's elements. Engines read `scan`, whose type is the operator's."""

    KIND = "read"
    INPUTS = ()
    source: Source
    opened: OpenSource | None = None
    columns: tuple[str, ...] | None = None
    conditions: tuple[Expr, ...] = ()
    scan: Scan | None = None


@dataclass(frozen=True, eq=False)
class Collection(Operator):
    """`elements` is a list, or an Arrow table with the operator's `type.schema`."""

    KIND = "load_collection"
    INPUTS = ()
    elements: Any


@dataclass(frozen=True, eq=False)
class Held(Operator):
    """The kept result of an earlier stage. Only the job itself handles it."""

    KIND = "held"
    INPUTS = ()
    #: The same data, by channel.
    copies: dict[str, Any]
    rows: int
    #: Whether every round of a loop reads it.
    invariant: bool = False
    #: Whether it might have had more columns, had there been rows to learn them from.
    lacks_columns: bool = False


# Python functions


@dataclass(frozen=True, eq=False)
class Map(Operator):
    KIND = "map"
    source: Operator
    udf: Udf


@dataclass(frozen=True, eq=False)
class FlatMap(Operator):
    KIND = "flat_map"
    source: Operator
    udf: Udf


@dataclass(frozen=True, eq=False)
class MapPartitions(Operator):
    """`udf` gets an iterator over one partition, and returns an iterable."""

    KIND = "map_partitions"
    source: Operator
    udf: Udf


@dataclass(frozen=True, eq=False)
class Filter(Operator):
    KIND = "filter"
    source: Operator
    condition: Udf | Expr
    sql_udf: str | None = None


@dataclass(frozen=True, eq=False)
class Reduce(Operator):
    """One element for each key; with no key, one in all, or none for empty input."""

    KIND = "reduce_by_key"
    source: Operator
    key: Key | None
    udf: Udf


@dataclass(frozen=True, eq=False)
class Group(Operator):
    """One list for each key; with no key, one list in all, even when it is empty."""

    KIND = "group_by_key"
    source: Operator
    key: Key | None


@dataclass(frozen=True, eq=False)
class Sort(Operator):
    """A ColumnKey carries its own directions, so `descending` applies to functions only."""

    KIND = "sort"
    source: Operator
    key: Key
    descending: bool = False


@dataclass(frozen=True, eq=False)
class Join(Binary):
    """Tuple2 of each matching pair. Both keys are functions, or both are ColumnKeys."""

    KIND = "join"
    left_key: Key
    right_key: Key


@dataclass(frozen=True, eq=False)
class CoGroup(Binary):
    """Tuple2 of two lists for every key. A column key with a NULL forms one group on each side."""

    KIND = "co_group"
    left_key: Key
    right_key: Key


# Whole elements


@dataclass(frozen=True, eq=False)
class Count(Operator):
    KIND = "count"
    source: Operator


@dataclass(frozen=True, eq=False)
class Limit(Operator):
    KIND = "limit"
    source: Operator
    count: int


@dataclass(frozen=True, eq=False)
class Distinct(Operator):
    """None equals None, and NaN equals NaN."""

    KIND = "distinct"
    source: Operator


@dataclass(frozen=True, eq=False)
class Union(Binary):
    """Both inputs have the operator's own type, unless that is OBJECT."""

    KIND = "union"


@dataclass(frozen=True, eq=False)
class Intersect(Binary):
    """The distinct elements of `left` that `right` holds too. Input types are as for Union."""

    KIND = "intersect"


@dataclass(frozen=True, eq=False)
class Cartesian(Binary):
    KIND = "cartesian"


@dataclass(frozen=True, eq=False)
class Sample(Operator):
    """Exactly `size` elements, or all; for "bernoulli", about that many. Without replacement."""

    KIND = "sample"
    source: Operator
    size: int
    dataset_size: int | None = None
    seed: int | None = None
    method: str = "any"


@dataclass(frozen=True, eq=False)
class ZipWithId(Operator):
    KIND = "zip_with_id"
    source: Operator


# Columns


@dataclass(frozen=True, eq=False)
class AsRecords(Operator):
    """Brings any elements to the operator's table type. Inference inserts it where columns are needed.

    While its type is PENDING, the job hands it to `Executor.discover` and not to `run`.
    """

    KIND = "as_records"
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
    #: That operator's `KIND`.
    reader_kind: str | None = None

    @property
    def place(self) -> str:
        return self.needed_by or super().place


@dataclass(frozen=True, eq=False)
class Project(Operator):
    """Records of exactly these columns."""

    KIND = "select"
    source: Operator
    columns: NamedExprs


@dataclass(frozen=True, eq=False)
class EditColumns(Operator):
    """`with_columns`, `drop` and `rename`. Inference turns it into a Project once the columns are known."""

    KIND = "with_columns"
    source: Operator
    assign: NamedExprs = ()
    drop: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Aggregate(Operator):
    """The keys, then the aggregates, which may be expressions over aggregate calls. No keys: one row."""

    KIND = "aggregate"
    source: Operator
    keys: NamedExprs
    aggregates: NamedExprs


@dataclass(frozen=True, eq=False)
class JoinRecords(Binary):
    """Flat Records, whose columns `joins.joined_columns` lists."""

    KIND = "join_records"
    left_on: tuple[Expr, ...]
    right_on: tuple[Expr, ...]
    how: JoinKind = "inner"
    suffix: str = "_right"


@dataclass(frozen=True, eq=False)
class DropDuplicates(Operator):
    """For each key, the row with the greatest `keep_max`, then the greatest other columns in order.

    NULL is less than any value here, and NaN greater than any number.
    """

    KIND = "drop_duplicates"
    source: Operator
    keys: tuple[Expr, ...]
    keep_max: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Query(Variadic):
    """One SELECT in DuckDB's dialect. `tables` names each of `sources`."""

    KIND = "sql"
    tables: tuple[str, ...]
    text: str
    parameters: Mapping[str, Any]
    #: The tables' types before their columns were pruned. The text may name columns that it does not need.
    unpruned: tuple[ElementType, ...] = ()


@dataclass(frozen=True, eq=False)
class Custom(Variadic):
    KIND = "custom"
    operator: CustomOperator


# Operators that the job runs itself, by building plans of the others. Engines only cost them.


@dataclass(frozen=True, eq=False)
class Check(Operator):
    KIND = "check"
    source: Operator
    name: str
    condition: Udf | Expr
    max_failures: int = 0
    show_rows: int = 0


@dataclass(frozen=True, eq=False)
class LoopHead(Operator):
    """Stands for the loop's current data in its body; `source` is the data of the first round."""

    KIND = "loop_head"
    source: Operator


@dataclass(frozen=True, eq=False)
class Loop(Variadic):
    """`sources` are the head, the body's result and, for `do_while`, its convergence elements."""

    KIND = "repeat"
    #: For `repeat` the exact number, for `do_while` a guess.
    rounds: int
    is_done: Callable[[list[Any]], Any] | None = None


@dataclass(frozen=True, eq=False)
class RankPages(Operator):
    """Expanded into a loop of column operators before planning."""

    KIND = "page_rank"
    source: Operator
    rounds: int
    damping: float
    density: Interval | None = None


# Ends


@dataclass(frozen=True, eq=False)
class Collect(Operator):
    """Brings elements to the calling process, as a list or as an Arrow table, or calls `each` on them."""

    KIND = "collect"
    source: Operator
    as_arrow: bool = False
    each: Callable[[Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Write(Operator):
    """Its input already has the form that the sink accepts."""

    KIND = "write"
    source: Operator
    sink: Sink
