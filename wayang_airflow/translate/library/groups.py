"""The list that `group_by_key` makes, and the totals that only such a list has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import INT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import decimals, floats, integers, lists
from wayang_airflow.translate.library.comparisons import is_none
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import TRUE, lit, make
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import (
    MOMENTS,
    ConditionalItem,
    Items,
    ListLoop,
    Struct,
    kind_of,
    with_leaves,
)

#: Stands for the rows of one group. No leaf has this name, since a path in a name is never empty.
ROWS = make("col", pa.list_(INT64), value="\x1frows")
ROW = make("variable", INT64, value="row")
_ORDERED = ("int", "float", "decimal", "str", *MOMENTS)
# Python keeps 28 digits, which a sum of under 2**31 such items does not reach.
_ITEM_DIGITS = 18


class GroupRows(Items):
    """`first` is an element whose leaves are plain columns. In a loop, each is a field of ROW."""

    def __init__(self, first: Any) -> None:
        each = with_leaves(first, lambda leaf: terms.replace_columns(leaf, _field_of_row))
        super().__init__([ConditionalItem(each, TRUE, ListLoop(ROWS, ROW))])
        self.first = first


def _field_of_row(column: Term) -> Term:
    return terms.stored("struct_field", column.type, ROW, column.value)


def is_over_group(found: Sequence[ConditionalItem]) -> bool:
    return len(found) == 1 and found[0].loop is not None and found[0].loop.items is ROWS


def has_items(entry: ConditionalItem) -> Term:
    return TRUE if entry.condition is TRUE else lists.is_there(entry)


def total(t: Trace, entry: ConditionalItem) -> Term:
    """The sum of the items, where there are any."""
    kind = kind_of(entry.value)
    if kind not in ("int", "bool", "float", "decimal"):
        raise Refusal(f"sum() of {kind} items")
    with t.looping(entry.loop):
        item = t.under(entry.condition, _summand, t, entry.value)
    if not isinstance(item, Term):
        raise Refusal("a sum that raises")
    arrow, zero = item.type, lit(0.0 if kind == "float" else 0)
    if kind == "decimal":
        arrow, zero = pa.decimal128(decimals.PYTHON_DIGITS, arrow.scale), decimals.zero_like(item)
    return _aggregate("try_sum", arrow, TRUE, terms.choose(entry.condition, item, zero))


def _summand(t: Trace, value: Any) -> Term:
    item = lit(t.present(value))
    if kind_of(item) == "decimal" and item.type.precision > _ITEM_DIGITS:
        return t.checked(
            make("try_cast", pa.decimal128(max(_ITEM_DIGITS, item.type.scale), item.type.scale), item)
        )
    return integers.whole(t, item) if kind_of(item) == "bool" else item


def extreme(t: Trace, name: str, entry: ConditionalItem, key: Any) -> Any:
    """`min` or `max` of the items, where there are any. Of those that tie, any may win."""
    with t.looping(entry.loop):
        scores = t.under(entry.condition, _scores, t, entry.value, key)
    if not isinstance(scores, list):
        raise Refusal(f"a {name}() that raises")
    if key is None and not isinstance(entry.value, Struct):
        return _aggregate(name, scores[0].type, entry.condition, scores[0])
    if entry.condition is not TRUE:
        raise Refusal(f"{name}() by a key, of some of a group's rows")
    return with_leaves(
        entry.value,
        lambda leaf: _aggregate(f"{name}_by", leaf.type, TRUE, leaf, *scores, nullable=leaf.nullable),
    )


def _scores(t: Trace, value: Any, key: Any) -> list[Term]:
    score = value if key is None else t.call(key, (value,))
    items = score.items if kind_of(score) == "tuple" and isinstance(score, Struct) else [score]
    # Last bits must not choose a row. They may show in a plain minimum, as in any result.
    picks_a_row = key is not None or len(items) > 1
    if not items or any(
        kind_of(item) not in _ORDERED or (picks_a_row and floats.is_approximate(t, item)) for item in items
    ):
        raise Refusal(f"ordering a group's rows by a {kind_of(score)}")
    t.guard(terms.either(*(terms.either(is_none(item), terms.is_nan(lit(item))) for item in items)))
    return list(map(lit, items))


def _aggregate(name: str, arrow: pa.DataType, condition: Term, *args: Term, nullable: bool = False) -> Term:
    """Its arguments are lists, so that ROW is bound in it."""
    columns = (lists.as_term([ConditionalItem(arg, condition, ListLoop(ROWS, ROW))]) for arg in args)
    return make(name, arrow, *columns, nullable=nullable)
