"""Operators that take a user's function or key."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from wayang_airflow.expressions.nodes import Col, Expr
from wayang_airflow.plan.functions import Key, Udf
from wayang_airflow.plan.operators.base import Argument, Binary, Hints, Operator, Variadic, operator
from wayang_airflow.plan.operators.traits import Holds, InputScope, Ordering, RowCount, Traits

if TYPE_CHECKING:
    from wayang_airflow.plan.custom import CustomOperator


@operator
class Map(Operator):
    KIND = "map"
    TRAITS = Traits(InputScope.ROW, RowCount.SAME, Ordering.KEPT, names_its_columns=True)
    source: Operator
    udf: Udf

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (self.udf,)

    def copied_columns(self, side: int) -> Mapping[str, str]:
        copied = self.udf.translation.copied if self.udf.translation else {}
        return {name: expr.name for name, expr in copied.items() if isinstance(expr, Col)}


@operator
class FlatMap(Operator):
    KIND = "flat_map"
    TRAITS = Traits(InputScope.ROW, RowCount.MULTIPLE, Ordering.KEPT, names_its_columns=True)
    source: Operator
    udf: Udf

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (self.udf,)


@operator
class MapPartitions(Operator):
    """`udf` gets an iterator over one partition, and returns an iterable."""

    KIND = "map_partitions"
    TRAITS = Traits(InputScope.PARTITION, RowCount.MULTIPLE, Ordering.KEPT)
    source: Operator
    udf: Udf


@operator
class Filter(Operator):
    KIND = "filter"
    TRAITS = Traits(
        InputScope.ROW, RowCount.FEWER, Ordering.KEPT, passes_elements=True, names_its_columns=True
    )
    source: Operator
    condition: Udf | Expr
    sql_udf: str | None = None

    @functools.cached_property
    def traits(self) -> Traits:
        # SQL text may name any column.
        return self.TRAITS if self.sql_udf is None else replace(self.TRAITS, names_its_columns=False)

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (self.condition,)


@operator
class _Grouping(Operator):
    source: Operator
    key: Key | None

    @functools.cached_property
    def traits(self) -> Traits:
        return self.TRAITS if self.key else replace(self.TRAITS, scope=InputScope.WHOLE, rows=RowCount.ONE)

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return () if self.key is None else (self.key,)


@operator
class Reduce(_Grouping):
    """One element for each key; with no key, one in all, or none for empty input."""

    KIND = "reduce_by_key"
    TRAITS = Traits(InputScope.KEY, RowCount.PER_KEY, holds=Holds.OUTPUT)
    udf: Udf


@operator
class Group(_Grouping):
    """One list for each key; with no key, one list in all, even when it is empty."""

    KIND = "group_by_key"
    TRAITS = Traits(InputScope.KEY, RowCount.PER_KEY, holds=Holds.INPUT)


@operator
class GroupMap(_Grouping):
    """A Group and the Map that reads it, as one, so that an engine need not make the lists."""

    KIND = "group_by_key + map"
    TRAITS = Traits(InputScope.KEY, RowCount.PER_KEY, holds=Holds.OUTPUT)
    udf: Udf
    group_id: int
    group_hints: Hints

    @classmethod
    def of(cls, group: Group, then: Map) -> GroupMap:
        return cls(group.source, group.key, then.udf, group.id, group.hints, id=then.id, hints=then.hints)

    def apart(self) -> Map:
        """The two operators, for an engine that calls the functions."""
        from wayang_airflow.types.elements import OBJECT

        key = replace(self.key, translation=None) if isinstance(self.key, Udf) else self.key
        group = Group(self.source, key, id=self.group_id, hints=self.group_hints, inferred=OBJECT)
        return Map(group, self.udf, id=self.id, hints=self.hints, inferred=self.inferred, may_translate=False)


@operator
class Sort(Operator):
    """A ColumnKey carries its own directions, so `descending` applies to functions only."""

    KIND = "sort"
    TRAITS = Traits(
        InputScope.ROW,
        RowCount.SAME,
        Ordering.MADE,
        Holds.INPUT,
        passes_elements=True,
        names_its_columns=True,
    )
    source: Operator
    key: Key
    descending: bool = False

    def arguments(self, side: int) -> tuple[Argument, ...]:
        return (self.key,)


@operator
class _Matching(Binary):
    left_key: Key
    right_key: Key

    @property
    def input_keys(self) -> tuple[Key, ...]:
        return self.left_key, self.right_key


@operator
class Join(_Matching):
    """Tuple2 of each matching pair. Both keys are functions, or both are ColumnKeys."""

    KIND = "join"
    TRAITS = Traits(InputScope.KEY, RowCount.MATCHES, holds=Holds.SMALLER_INPUT)


@operator
class CoGroup(_Matching):
    """Tuple2 of two lists for every key. A column key with a NULL forms one group on each side."""

    KIND = "co_group"
    TRAITS = Traits(InputScope.KEY, RowCount.PER_KEY, holds=Holds.INPUT)


@operator
class Custom(Variadic):
    KIND = "custom"
    TRAITS = Traits(InputScope.WHOLE, RowCount.UNKNOWN)
    operator: CustomOperator
