"""Lists and structs."""

from __future__ import annotations

import operator

import pyarrow as pa

from wayang_airflow.core.errors import suggest
from wayang_airflow.expressions.casts import expect, make, option, position
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.nodes import Expr, describe
from wayang_airflow.expressions.values import INT64, STRING, Mismatch, kind, literal, type_of

#: These bind their second argument, a variable, to each item of their first, and compute their third.
BINDERS = ("transform", "filter", "exists")


def _list(items: Expr) -> Expr:
    return expect(items, ["list"], "A .list method", pa.list_(STRING))


def _item(items: Expr, index: Expr) -> Expr:
    """The engines count from 1."""
    items, place = _list(items), position(index, "The index of get")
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


FUNCTIONS = [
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
    Function("index_of", sql="(CAST(coalesce(array_position({0}, {1}), 0) AS BIGINT) - 1)"),
    # The list of its arguments, and of the numbers from 0 up to its argument.
    Function("list"),
    Function("range"),
    # (texts, separator)
    Function("join"),
    *map(Function, ("list_concat", "list_min", "list_max", "list_sum", "list_distinct")),
    *map(Function, ("list_sort", "list_sort_down", "list_reverse", *BINDERS)),
    # A row for each item. Several in one SELECT go side by side.
    Function("explode", sql="unnest({0})"),
]
