"""Lists and structs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import cast, expect, make, option, position, unify
from wayang_airflow.expressions.functions.aggregates import ordered, sum_of, sum_total
from wayang_airflow.expressions.functions.arithmetic import may_overflow
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.reference import first_failure, order_key, sorted_by
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, Var, describe, fold, walk
from wayang_airflow.expressions.values import BOOLEAN, INT64, STRING, Mismatch, kind, literal, type_of

#: These bind their second argument, a variable, to each item of their first, and compute their third.
BINDERS = ("transform", "filter", "exists")


def _list(items: Expr) -> Expr:
    return expect(items, ["list"], "A .list method", pa.list_(pa.null()))


def _list_of(*items: Expr) -> Expr:
    alike = unify(items, "A list")
    return make("list", pa.list_(type_of(alike[0])), *alike)


def _items(*items: Any) -> list[Any]:
    if failure := first_failure(items):
        raise failure
    return list(items)


def _item(items: Expr, index: Expr) -> Expr:
    """The engines count from 1."""
    items, place = _list(items), position(index, "The index of get")
    if pa.types.is_null(type_of(items).value_type):  # no row has shown what items there are
        return literal(None)
    return make("list_get", type_of(items).value_type, items, place + (place >= 0))


def _field(struct: Expr, name: Expr) -> Expr:
    wanted = option(name, str, "The name of a field")
    if kind(struct) == "null":  # no row has shown what fields there are
        return literal(None)
    if kind(struct) != "struct":
        raise Mismatch(
            f".struct.field needs a struct, but {describe(struct)} is {struct.type}",
            "Take a list's item first, with .list.get, or use a function.",
        )
    fields = {field.name: field.type for field in type_of(struct)}
    if wanted not in fields:
        raise Mismatch(f'No field "{wanted}" in {describe(struct)}', suggest(wanted, fields))
    if pa.types.is_null(fields[wanted]):
        return literal(None)
    return make("struct_field", fields[wanted], struct, wanted)


def packed(fields: Mapping[str, Expr]) -> Expr:
    return make("struct", pa.struct((name, value.type) for name, value in fields.items()), *fields.values())


def each_item(items: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The list of `change` of each item. That may read nothing but the item."""
    name = f"item{len({node.value for node in walk(items) if isinstance(node, Var)})}"
    item = Var(name, type_of(items).value_type, variables=frozenset([name]))

    def marked(node: Expr, args: Sequence[Expr]) -> Expr:
        if not isinstance(node, Call):
            return node
        free = frozenset().union(*(arg.variables for arg in (args[:1] if node.function in BINDERS else args)))
        return Call(node.function, tuple(args), node.type, **{**node.facts, "variables": free})

    body = fold(change(item), marked)
    return items if body is item else make("transform", pa.list_(body.type), items, item, body)


def _flat(items: Expr, what: str, null_as: pa.DataType = INT64) -> tuple[Expr, Expr]:
    """A list of values that have an order, and a stand-in for one of them."""
    items = _list(items)
    if pa.types.is_null(type_of(items).value_type):  # no row has shown what items there are
        items = each_item(items, lambda _: Lit(None, null_as))
    return items, ordered(Col(f"an item of {describe(items)}", type_of(items).value_type), what)


def _of_list(items: Expr, value: Expr) -> Expr:
    return make("case", value.type, make("is_null", BOOLEAN, items), Lit(None, value.type), value)


def _contains(items: Expr, wanted: Expr) -> Expr:
    items, item = _flat(items, "list.contains", INT64 if kind(wanted) == "null" else wanted.type)
    item, wanted = unify([item, wanted], "list.contains", comparing=True)
    place = make("index_of", INT64, each_item(items, lambda each: cast(each, item.type)), wanted)
    return _of_list(items, _of_list(wanted, make("ge", BOOLEAN, place, 0)))


def _index_of(items: list[Any], wanted: Any) -> int:
    keys = list(map(order_key, items))
    return keys.index(key) if (key := order_key(wanted)) in keys else -1


def _join(items: Expr, separator: Expr, ignore_nulls: Expr) -> Expr:
    items, item = _flat(items, "list.join", STRING)
    if kind(item) != "string":
        raise Mismatch(f"list.join needs texts, but {describe(items)} is {items.type}", "Join it in a map.")
    joined = make("join", STRING, items, option(separator, str, "The separator"))
    if not option(ignore_nulls, bool, "ignore_nulls"):
        last = make("list_get", STRING, make("list_sort", items.type, items), -1)
        is_empty = make("eq", BOOLEAN, make("list_len", INT64, items), 0)
        joined = make("case", STRING, is_empty, joined, _of_list(last, joined))
    return _of_list(items, joined)


def _sum(items: Expr) -> Expr:
    items, item = _flat(items, "list.sum")
    total = sum_of(item)
    if kind(total) == "duration":
        return cast(_sum(each_item(items, lambda each: cast(each, INT64))), total.type)
    summands = each_item(items, lambda each: cast(each, total.args[0].type))
    return _of_list(items, make("list_total", total.type, summands))


def _list_total(call: Expr) -> Callable[[list[Any]], Any]:
    total = sum_total(make("sum", call.type, Col("item", type_of(call.args[0]).value_type)))
    zero = cast(literal(0), call.type).value
    return lambda items: total.result(total.with_values(zero, items))


def _sort(items: Expr, descending: Expr) -> Expr:
    items, _ = _flat(items, "list.sort")
    return make(
        "list_sort_down" if option(descending, bool, "descending") else "list_sort", items.type, items
    )


def _sorted(descending: bool, items: list[Any]) -> list[Any]:
    return [item for (item,) in sorted_by(zip(items), [descending])]


def _unique(items: Expr, maintain_order: Expr) -> Expr:
    items, _ = _flat(items, "list.unique")
    name = "list_unique" if option(maintain_order, bool, "maintain_order") else "list_sorted_unique"
    return make(name, items.type, items)


def _first_of_each(items: list[Any]) -> list[Any]:
    found: dict[Any, Any] = {}
    for item in items:
        found.setdefault(order_key(item), item)
    return list(found.values())


def _struct(call: Expr) -> Callable[..., Any]:
    names = [field.name for field in type_of(call)]
    return lambda *values: first_failure(values) or dict(zip(names, values))


FUNCTIONS = [
    # It is called with a name before each value. Once bound, its type has the names.
    Function(
        "struct",
        bind=lambda *args: packed({name.value: value for name, value in zip(args[::2], args[1::2])}),
        python_for=_struct,
        takes_nulls=True,
    ),
    Function("list_contains", bind=_contains),
    Function("list_join", bind=_join),
    # A sum that skips NULLs, and is 0 for no values.
    Function("list_total", bind=_sum, python_for=_list_total, fails=may_overflow),
    # NULL is last in both directions.
    Function("list_sort", bind=_sort, python=functools.partial(_sorted, False)),
    Function("list_sort_down", python=functools.partial(_sorted, True)),
    Function("list_unique", bind=_unique, python=_first_of_each),
    Function("list_sorted_unique", python=lambda items: _sorted(False, _first_of_each(items))),
    Function("struct_field", bind=_field, python=operator.getitem),
    Function(
        "list_len",
        bind=lambda items: make("list_len", INT64, _list(items)),
        python=len,
        sql="CAST(cardinality({0}) AS BIGINT)",
    ),
    # (list, place from 1, or from -1 at the end); NULL past the end.
    Function(
        "list_get",
        bind=_item,
        python=lambda items, place: items[place - (place > 0)] if abs(place) <= len(items) else None,
    ),
    # Positions from here on count from 0, and are not negative.
    Function("item"),
    Function(
        "last_item",
        sql=lambda site: site.apply("list_get", site.call.type, (site.args[0], site.arg_type()), literal(-1)),
    ),
    # (list, start, count)
    Function("list_slice"),
    # -1 for an item that is not there.
    Function("index_of", python=_index_of, sql="(CAST(coalesce(array_position({0}, {1}), 0) AS BIGINT) - 1)"),
    # The list of its arguments, and of the numbers from 0 up to its argument.
    Function("list", bind=_list_of, python=_items, takes_nulls=True),
    Function("range"),
    # (texts, separator)
    Function("join", python=lambda texts, separator: separator.join(t for t in texts if t is not None)),
    *map(Function, ("list_concat", "list_min", "list_max", "list_sum", "list_distinct")),
    *map(Function, ("list_reverse", *BINDERS)),
    # A row for each item. Several in one SELECT go side by side.
    Function("explode", sql="unnest({0})"),
]
