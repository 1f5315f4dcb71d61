"""DuckDB's functions of lists in our own terms."""

from __future__ import annotations

import functools
from collections.abc import Callable

import pyarrow as pa

from wayang_airflow.expressions.casts import make
from wayang_airflow.expressions.functions.registry import TYPE_RULES
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DIGITS,
    FLOAT64,
    INT64,
    Unsupported,
    kind_of,
    literal,
    type_of,
)
from wayang_airflow.sql.query.conversions import constant


def _item(items: Expr, place: Expr) -> Expr:
    if constant(place) == 0:
        return Lit(None, type_of(items).value_type)
    return TYPE_RULES["list_get"](items, literal(constant(place) - (constant(place) > 0)))


def _sorted(descending: bool, items: Expr) -> Expr:
    return TYPE_RULES["list_sort"](items, literal(descending))


def _position(items: Expr, wanted: Expr) -> Expr:
    """DuckDB finds a NULL too, and the others do not."""
    if pa.types.is_nested(type_of(wanted)) or constant(wanted) is None:
        raise Unsupported("only DuckDB looks for such an item")
    place = make("add", INT64, make("index_of", INT64, items, wanted), 1)
    return make("case", INT64, make("gt", BOOLEAN, place, 0), place, Lit(None, INT64))


def _aggregated(items: Expr, function: Expr, separator: Expr | None = None) -> Expr:
    """What `list_sum`, `array_to_string` and their like stand for. Of no values it is NULL."""
    name, item = constant(function), type_of(items).value_type
    extreme = _item(_sorted(name == "max", items), literal(1))
    if name in ("min", "max"):
        return extreme
    if name == "string_agg" and separator is not None:
        total = TYPE_RULES["list_join"](items, separator, literal(True))
    elif name == "sum" and (item == FLOAT64 or kind_of(item) in ("integer", "decimal")):
        result = FLOAT64 if item == FLOAT64 else pa.decimal128(DIGITS, getattr(item, "scale", 0))
        total = make("list_total", result, items)
    else:
        raise Unsupported(f"only DuckDB takes the {name} of {items.type}")
    return make("case", total.type, make("is_null", BOOLEAN, extreme), Lit(None, total.type), total)


_SPELLINGS: dict[str, Callable[..., Expr]] = {
    "array_extract list_extract list_element": _item,
    "len length array_length": TYPE_RULES["list_len"],
    "contains list_contains array_contains list_has array_has": TYPE_RULES["list_contains"],
    "list_position array_position list_indexof array_indexof": _position,
    "list_sort array_sort": functools.partial(_sorted, False),
    "list_reverse_sort array_reverse_sort": functools.partial(_sorted, True),
    "list_aggr list_aggregate array_aggr array_aggregate aggregate": _aggregated,
}
#: Those whose first argument is a list.
FUNCTIONS = {name: rule for names, rule in _SPELLINGS.items() for name in names.split()}
