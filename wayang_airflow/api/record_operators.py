"""DataQuanta's operators over Records. Dicts, dataclasses and named tuples are taken too, by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, get_args

from wayang_airflow.api import arguments
from wayang_airflow.api.arguments import Load, hints, named_columns
from wayang_airflow.api.laziness import Lazy
from wayang_airflow.api.quanta_base import QuantaBase, T
from wayang_airflow.api.windows import with_windows
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.expressions.columns.column import Column, count
from wayang_airflow.expressions.nodes import Col, Expr, fold
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.functions import ExtendedFunction, Udf
from wayang_airflow.plan.operators import FrameFormat, JoinKind, NamedExprs
from wayang_airflow.plan.sinks import Sink
from wayang_airflow.types.record_type import RecordType

if TYPE_CHECKING:
    from wayang_airflow.api.data_quanta import DataQuanta
    from wayang_airflow.types.record import Record


@explains_misuse
class RecordOperators(QuantaBase[T]):
    """In the examples, `orders` holds Record(id=1, city="Oslo", amount=5), and order 2 for 7 in Oslo."""

    def select(self, /, *columns: Any, **named: Any) -> DataQuanta[Record]:
        """Records of exactly these columns.

        >>> orders.select("id", double=col("amount") * 2).collect()
        [Record(id=1, double=10), Record(id=2, double=14)]
        """
        source, made, _ = with_windows(self._op, named_columns(columns, named, "select"), "select")
        return self._next(ops.Project(source, made, hints=hints()))

    def with_columns(self, /, *columns: Any, **named: Any) -> DataQuanta[Record]:
        """Add columns, or replace them in place. Each expression sees the columns as they were before.

        >>> orders.select("id").with_columns(odd=col("id") % 2 == 1).collect()
        [Record(id=1, odd=True), Record(id=2, odd=False)]
        """
        made = named_columns(columns, named, "with_columns")
        return self._next(ops.EditColumns(*with_windows(self._op, made, "with_columns"), hints=hints()))

    def drop(self, *names: str) -> DataQuanta[Record]:
        """Leave these columns out.

        >>> orders.drop("city", "amount").collect()
        [Record(id=1), Record(id=2)]
        """
        return self._next(ops.EditColumns(self._op, drop=arguments.names(names, "drop"), hints=hints("drop")))

    def rename(self, mapping: Mapping[str, str]) -> DataQuanta[Record]:
        """Rename columns, from old name to new.

        >>> orders.select("id").rename({"id": "order"}).collect()
        [Record(order=1), Record(order=2)]
        """
        if not isinstance(mapping, Mapping):
            raise arguments.refuse("rename", 'takes a dict, as in rename({"old": "new"}).')
        arguments.names([*mapping, *mapping.values()], "rename")
        return self._next(ops.EditColumns(self._op, rename=dict(mapping), hints=hints("rename")))

    def project(self, field_names: Sequence[str], udf_load: Load = None) -> DataQuanta[Record]:
        """Records of these fields, in this order.

        >>> orders.project(["amount", "id"]).limit(1).collect()
        [Record(amount=5, id=1)]
        """
        return self._project(field_names, "project", udf_load)

    def project_records(self, field_names: Sequence[str], udf_load: Load = None) -> DataQuanta[Record]:
        """The same as `project`. Wayang has one call for objects and one for Records."""
        return self._project(field_names, "project_records", udf_load)

    def group_by(self, /, *keys: Any, **named: Any) -> GroupedRecords:
        """Group by columns or expressions, for `agg`. NULLs form one group.

        >>> orders.group_by("city").agg(orders=count(), total=col("amount").sum()).collect()
        [Record(city='Oslo', orders=2, total=12)]
        """
        return GroupedRecords(self, named_columns(keys, named, "group_by") if keys or named else ())

    def agg(self, /, *columns: Any, **named: Any) -> DataQuanta[Record]:
        """One Record of aggregates over all rows.

        >>> orders.agg(mean=col("amount").mean()).collect()
        [Record(mean=6.0)]
        """
        return GroupedRecords(self, ()).agg(*columns, **named)

    def join_records(
        self,
        that: QuantaBase,
        on: Any = None,
        left_on: Any = None,
        right_on: Any = None,
        how: JoinKind = "inner",
        suffix: str = "_right",
    ) -> DataQuanta[Record]:
        """Flat Records: inner, left, right, full, semi, anti or cross. NULL matches nothing.

        A key with one name on both sides appears once. Any other clash on the right gets `suffix`.

        >>> cities = plan.load_collection([{"city": "Oslo", "land": "NO"}])
        >>> orders.limit(1).join_records(cities, on="city").collect()
        [Record(id=1, city='Oslo', amount=5, land='NO')]
        """
        kind = arguments.one_of(how, get_args(JoinKind), "join_records", "kind of join")
        if on is not None and (left_on is not None or right_on is not None):
            raise arguments.refuse("join_records", "takes either `on`, or `left_on` and `right_on`.")
        left, right = (
            arguments.columns(side if on is None else on, "join_records") for side in (left_on, right_on)
        )
        arguments.check_same_length(left, right, "join_records")
        if bool(left) == (kind == "cross"):
            raise arguments.refuse(
                "join_records", 'needs `on`, or `left_on` and `right_on`, unless how="cross".'
            )
        other = self._other(that, "join_records")
        return self._next(ops.JoinRecords(self._op, other, left, right, kind, suffix, hints=hints()))

    def drop_duplicates(self, keys: Any, keep_max: Any = None) -> Self:
        """One Record for each key: the one with the greatest `keep_max`. Ties break by the other columns.

        >>> orders.drop_duplicates("city", keep_max="amount").collect()
        [Record(id=2, city='Oslo', amount=7)]
        """
        by = arguments.columns(keys, "drop_duplicates")
        greatest = arguments.greatest(keep_max, "drop_duplicates")
        if not by:
            raise arguments.refuse("drop_duplicates", "needs at least one key. For whole rows, use distinct.")
        return self._then(ops.DropDuplicates(self._op, by, greatest, hints=hints()))

    def check(
        self,
        name: str,
        condition: Callable[[T], object] | ExtendedFunction | Column,
        max_failures: int | None = None,
        show_rows: int = 0,
        *,
        quarantine: Sink | None = None,
    ) -> Self:
        """Pass the rows on, but fail the job before any commit if over `max_failures` break the condition.

        A NULL condition breaks it. The explanation has the count, and up to `show_rows` of those rows.
        An aggregate, as in `count() > 0`, judges all rows together.

        With a `quarantine`, the failing rows go to that sink, with `name` in the column `_check`, and only
        the others are passed on. `max_failures` is then unlimited unless it is given, and otherwise 0.

        >>> orders.check("positive amounts", col("amount") > 0).count().collect()
        [2]
        """
        holds = arguments.condition(condition, "check")
        allowed = arguments.whole_number(0 if max_failures is None else max_failures, "check", "max_failures")
        shown = arguments.whole_number(show_rows, "check", "show_rows")
        name, said, is_total = str(name), hints(name=str(name)), _is_total(holds)
        if quarantine is None:
            kind = ops.GroupCheck if is_total else ops.Check
            return self._then(kind(self._op, name, holds, allowed, shown, hints=said))
        if not isinstance(quarantine, Sink) or quarantine.accepts != "records":
            raise arguments.refuse(
                "check", "takes a sink of Records as its quarantine, such as ParquetSink(url)."
            )
        if is_total:
            raise arguments.refuse("check", "has no rows to quarantine for an aggregate. Leave the sink out.")
        most = None if max_failures is None else allowed
        return self._then(ops.Quarantine(self._op, name, holds, most, shown, sink=quarantine, hints=said))

    def check_unique(self, *keys: Any, max_failures: int = 0, show_rows: int = 0) -> Self:
        """As `check`, for the keys that come more than once. NULLs are one key.

        >>> orders.check_unique("id").count().collect()
        [2]
        """
        by = named_columns(keys, {}, "check_unique")
        name, once = f"unique {', '.join(dict(by))}", (count() == 1).expr
        allowed = arguments.whole_number(max_failures, "check_unique", "max_failures")
        shown = arguments.whole_number(show_rows, "check_unique", "show_rows")
        said = hints("check_unique", name=name)
        return self._then(ops.GroupCheck(self._op, name, once, allowed, shown, by, hints=said))

    def map_batches(
        self,
        f: Callable[[Any], Any] | ExtendedFunction,
        format: FrameFormat = "arrow",
        batch_size: int | None = None,
        record_type: RecordType | type | None = None,
    ) -> DataQuanta[Record]:
        """The rows of the tables that `f` returns for tables of at most `batch_size` rows. None is empty.

        Without a `record_type` that has all types, every result is kept until the columns are known.

        >>> orders.map_batches(lambda frame: frame[["amount"]] * 2, format="pandas").collect()
        [Record(amount=10), Record(amount=14)]
        """
        size = (
            None if batch_size is None else arguments.whole_number(batch_size, "map_batches", "batch_size", 1)
        )
        given = _of_frames(f, format, record_type, "map_batches")
        return self._next(ops.MapBatches(self._op, *given, batch_size=size, hints=hints()))

    def _project(self, field_names: Sequence[str], method: str, udf_load: Load) -> DataQuanta[Record]:
        names = arguments.names([field_names] if isinstance(field_names, str) else field_names, method)
        return self._next(
            ops.Project(self._op, named_columns(names, {}, method), hints=hints(method, udf_load))
        )


@explains_misuse
class GroupedRecords(Lazy):
    """What `group_by` returns."""

    def __init__(self, rows: QuantaBase, keys: NamedExprs) -> None:
        self._rows, self._keys = rows, keys

    def agg(self, /, *columns: Any, **named: Any) -> DataQuanta[Record]:
        """One Record for each group: its keys, then these aggregates."""
        aggregates = named_columns(columns, named, "agg") if columns or named or not self._keys else ()
        return self._rows._next(ops.Aggregate(self._rows._op, self._keys, aggregates, hints=hints()))

    def map_groups(
        self,
        f: Callable[[Any], Any] | ExtendedFunction,
        format: FrameFormat = "arrow",
        record_type: RecordType | type | None = None,
    ) -> DataQuanta[Record]:
        """The rows of the table that `f` returns for each group, which has its keys and keeps a sort's order.

        >>> orders.sort("amount").group_by("city").map_groups(lambda group: group[:1]).collect()
        [Record(id=1, city='Oslo', amount=5)]
        """
        if not self._keys or any(expr != Col(name) for name, expr in self._keys):
            raise arguments.refuse(
                "map_groups", "groups by columns. Add a computed key with with_columns first."
            )
        given = _of_frames(f, format, record_type, "map_groups")
        return self._rows._next(
            ops.MapGroups(self._rows._op, *given, keys=tuple(dict(self._keys)), hints=hints())
        )


def _of_frames(
    f: Any, format: Any, record_type: Any, method: str
) -> tuple[Udf, FrameFormat, RecordType | None]:
    declared = arguments.optional_record_type(record_type, method)
    return arguments.plain_function(f, method), arguments.frame_format(format, method), declared


def _is_total(condition: Udf | Expr) -> bool:
    """Whether it holds an aggregate that is not part of a window."""
    from wayang_airflow.expressions.functions.registry import FUNCTIONS

    def visit(node: Expr, inner: Sequence[bool]) -> bool:
        is_aggregate = node.function in FUNCTIONS and FUNCTIONS[node.function].is_aggregate
        return node.function != "over" and (is_aggregate or any(inner))

    return isinstance(condition, Expr) and fold(condition, visit)
