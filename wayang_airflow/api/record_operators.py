"""DataQuanta's operators over Records. Dicts, dataclasses and named tuples are taken too, by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from wayang_airflow.api import arguments
from wayang_airflow.api.arguments import Load, hints, named_columns
from wayang_airflow.api.laziness import Lazy
from wayang_airflow.api.quanta_base import QuantaBase
from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import NamedExprs

Rows = TypeVar("Rows", bound="RecordOperators")

_JOIN_KINDS = ("inner", "left", "right", "full", "semi", "anti", "cross")


@explains_misuse
class RecordOperators(QuantaBase):
    """In the examples, `orders` holds Record(id=1, city="Oslo", amount=5), and order 2 for 7 in Oslo."""

    def select(self, /, *columns: Any, **named: Any) -> Self:
        """Records of exactly these columns.

        >>> orders.select("id", double=col("amount") * 2).collect()
        [Record(id=1, double=10), Record(id=2, double=14)]
        """
        return self._then(ops.Project(self._op, named_columns(columns, named, "select"), hints=hints()))

    def with_columns(self, /, *columns: Any, **named: Any) -> Self:
        """Add columns, or replace them in place. Each expression sees the columns as they were before.

        >>> orders.select("id").with_columns(odd=col("id") % 2 == 1).collect()
        [Record(id=1, odd=True), Record(id=2, odd=False)]
        """
        return self._then(
            ops.EditColumns(self._op, named_columns(columns, named, "with_columns"), hints=hints())
        )

    def drop(self, *names: str) -> Self:
        """Leave these columns out.

        >>> orders.drop("city", "amount").collect()
        [Record(id=1), Record(id=2)]
        """
        return self._then(ops.EditColumns(self._op, drop=arguments.names(names, "drop"), hints=hints("drop")))

    def rename(self, mapping: Mapping[str, str]) -> Self:
        """Rename columns, from old name to new.

        >>> orders.select("id").rename({"id": "order"}).collect()
        [Record(order=1), Record(order=2)]
        """
        if not isinstance(mapping, Mapping):
            raise arguments.refuse("rename", 'takes a dict, as in rename({"old": "new"}).')
        arguments.names([*mapping, *mapping.values()], "rename")
        return self._then(ops.EditColumns(self._op, rename=dict(mapping), hints=hints("rename")))

    def project(self, field_names: Sequence[str], udf_load: Load = None) -> Self:
        """Records of these fields, in this order.

        >>> orders.project(["amount", "id"]).limit(1).collect()
        [Record(amount=5, id=1)]
        """
        return self._project(field_names, "project", udf_load)

    def project_records(self, field_names: Sequence[str], udf_load: Load = None) -> Self:
        """The same as `project`. Wayang has one call for objects and one for Records."""
        return self._project(field_names, "project_records", udf_load)

    def group_by(self, /, *keys: Any, **named: Any) -> GroupedRecords[Self]:
        """Group by columns or expressions, for `agg`. NULLs form one group.

        >>> orders.group_by("city").agg(orders=count(), total=col("amount").sum()).collect()
        [Record(city='Oslo', orders=2, total=12)]
        """
        return GroupedRecords(self, named_columns(keys, named, "group_by") if keys or named else ())

    def agg(self, /, *columns: Any, **named: Any) -> Self:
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
        how: str = "inner",
        suffix: str = "_right",
    ) -> Self:
        """Flat Records: inner, left, right, full, semi, anti or cross. NULL matches nothing.

        A key with one name on both sides appears once. Any other clash on the right gets `suffix`.

        >>> cities = plan.load_collection([{"city": "Oslo", "land": "NO"}])
        >>> orders.limit(1).join_records(cities, on="city").collect()
        [Record(id=1, city='Oslo', amount=5, land='NO')]
        """
        kind = arguments.one_of(how, _JOIN_KINDS, "join_records", "kind of join")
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
        return self._then(ops.JoinRecords(self._op, other, left, right, kind, suffix, hints=hints()))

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

    def check(self, name: str, condition: Any, max_failures: int = 0, show_rows: int = 0) -> Self:
        """Pass the rows on, but fail the job before any commit if over `max_failures` break the condition.

        A NULL condition breaks it. The explanation has the count, and up to `show_rows` of those rows.

        >>> orders.check("positive amounts", col("amount") > 0).count().collect()
        [2]
        """
        holds = arguments.condition(condition, "check")
        allowed = arguments.whole_number(max_failures, "check", "max_failures")
        shown = arguments.whole_number(show_rows, "check", "show_rows")
        return self._then(ops.Check(self._op, str(name), holds, allowed, shown, hints=hints(name=str(name))))

    def _project(self, field_names: Sequence[str], method: str, udf_load: Load) -> Self:
        names = arguments.names([field_names] if isinstance(field_names, str) else field_names, method)
        return self._then(
            ops.Project(self._op, named_columns(names, {}, method), hints=hints(method, udf_load))
        )


@explains_misuse
class GroupedRecords(Lazy, Generic[Rows]):
    """What `group_by` returns."""

    def __init__(self, rows: Rows, keys: NamedExprs) -> None:
        self._rows, self._keys = rows, keys

    def agg(self, /, *columns: Any, **named: Any) -> Rows:
        """One Record for each group: its keys, then these aggregates."""
        aggregates = named_columns(columns, named, "agg") if columns or named or not self._keys else ()
        return self._rows._then(ops.Aggregate(self._rows._op, self._keys, aggregates, hints=hints()))
