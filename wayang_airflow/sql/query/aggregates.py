"""DuckDB's aggregates, built from calls that the other engines have too, in a group or over a window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import as_decimal, cast, make
from wayang_airflow.expressions.functions.aggregates import median_sql
from wayang_airflow.expressions.functions.registry import TYPE_RULES
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    BOOLEAN,
    DIGITS,
    FLOAT64,
    INT64,
    NUMBERS,
    STRING,
    Unsupported,
    kind,
    literal,
    type_of,
)
from wayang_airflow.sql.query.conversions import constant
from wayang_airflow.sql.query.functions import divide
from wayang_airflow.sql.query.rows import Rows, union
from wayang_airflow.sql.query.scalars import name_of, scalar
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import plan_type, require_flat

_SPREADS = {
    **{f"{name}_{of}": f"{name}_{of}" for name in ("var", "stddev", "covar") for of in ("samp", "pop")},
    "variance": "var_samp",
    "stddev": "stddev_samp",
}
# `first` is here only as DuckDB's way to take the one row of a subquery.
_EXTREMES = {
    "min": "min",
    "max": "max",
    "any_value": "min",
    "first": "min",
    "bool_and": "min",
    "bool_or": "max",
}
_BEST_ROWS = {
    **dict.fromkeys(("arg_max", "argmax", "max_by"), "max_by"),
    **dict.fromkeys(("arg_min", "argmin", "min_by"), "min_by"),
}
# What DuckDB makes of these two, with an ORDER BY.
_ENDS = {"arg_min_null": "first", "arg_max_null": "last"}
_MOST_GROUPING_SETS = 64
# DuckDB interpolates between decimals in doubles.
_DIGITS_OF_A_DOUBLE = 15

#: Makes the result from the values of all the step's calls.
Finish = Callable[[Sequence[Expr]], Expr]


@dataclass
class Step:
    """Gathers what one SELECT needs: its input columns, and its calls over them."""

    rows: Rows
    inputs: list[Expr] = field(default_factory=list)
    calls: dict[tuple[str, pa.DataType], None] = field(default_factory=dict)

    def column(self, value: Expr) -> str:
        if value not in self.inputs:
            self.inputs.append(value)
        return f"c{self.inputs.index(value)}"

    def key(self, value: Expr) -> str:
        """Its column, as it must be written to be compared."""
        require_flat(type_of(value))
        return self.rows.dialect.key(self.column(value), type_of(value))

    def call(self, sql: str, type: pa.DataType) -> Finish:
        entry = f"CAST({sql} AS {self.rows.dialect.type_name(type)})", type
        self.calls[entry] = None
        index = list(self.calls).index(entry)
        return lambda results: results[index]

    def own(self, name: str, type: pa.DataType, over: str, *columns: str) -> Finish | None:
        """One of the dialect's `aggregates`; None if it lacks that one."""
        form = self.rows.dialect.aggregates.get(name)
        return None if form is None else self.call(form.format(*columns, over=over), type)

    def order(self, orders: Sequence[Node]) -> list[tuple[str, bool]]:
        """Each key, and whether it descends."""
        return [(self.key(key), descends) for key, descends in zip(*self.rows.sort_keys(orders))]

    def select(self, passed: Sequence[tuple[str, pa.DataType]], rest: str = "") -> Rows:
        """The `passed` columns, then the calls."""
        source, items = self.rows.giving(self.inputs).stored(), [*passed, *self.calls]
        listed = ", ".join(f"{sql} AS c{index}" for index, (sql, _) in enumerate(items))
        return source.then(f"SELECT {listed} FROM {source.relation.name}{rest}", [type for _, type in items])


def aggregate(node: Node, rows: Rows) -> Rows:
    """The keys, the aggregates, then each GROUPING(...). Each grouping set is a query of its own."""
    keys = [scalar(expr, rows.values) for expr in node.get("groups", ())]
    sets = node.get("grouping_sets") or [range(len(keys))]
    if len(sets) > _MOST_GROUPING_SETS:
        raise Unsupported(f"only DuckDB takes more than {_MOST_GROUPING_SETS} grouping sets")
    parts = []
    for chosen in map(sorted, sets):
        step = Step(rows)
        passed = [(rows.dialect.key(step.column(keys[at]), keys[at].type), keys[at].type) for at in chosen]
        finishes = [call(expr, step) for expr in node.get("expressions", ())]
        if not finishes:
            step.call("count(*)", INT64)
        positions = ", ".join(str(at + 1) for at in range(len(chosen)))
        grouped = step.select(passed, positions and f" GROUP BY {positions}")
        found = dict(zip(chosen, grouped.values))
        levels = [
            literal(int("".join("0" if at in chosen else "1" for at in asked), 2))
            for asked in node.get("grouping_functions", ())
        ]
        results = [finish(grouped.values[len(chosen) :]) for finish in finishes]
        parts.append(
            grouped.giving(
                [*(found.get(at, Lit(None, k.type)) for at, k in enumerate(keys)), *results, *levels]
            )
        )
    return union(parts) if len(parts) > 1 else parts[0]


def call(node: Node, step: Step, over: str = "") -> Finish:
    """Adds an aggregate to the step. `over` is its window."""
    name, result = name_of(node), plan_type(node["return_type"])
    if not over and (listed := _from_list(name, node, step)):
        return lambda results: cast(listed(results), result)
    args = [scalar(child, step.rows.values) for child in node.get("children", ())] or [literal(True)]
    if (only := node.get("filter") or node.get("filters")) is not None:
        condition = cast(scalar(only, step.rows.values), BOOLEAN)
        args[0] = make("case", args[0].type, condition, args[0], Lit(None, args[0].type))
    distinct = "DISTINCT " if node.get("aggregate_type") == "DISTINCT" or node.get("distinct") else ""
    orders = node.get("order_bys", {}).get("orders") or node.get("arg_orders")
    if name in ("median", "quantile_cont", "quantile_disc"):
        finish = None if distinct else _quantile(name, args[0], result, node["function_data"], step, over)
    elif not orders:
        finish = _in_its_own_way(name, args, distinct, step, over) or _plain(name, args, distinct, step, over)
    elif name in ("string_agg", "group_concat", "listagg") and not over:
        finish = _joined_text(args[0], node["function_data"]["separator"], distinct, orders, step)
    else:
        finish = None
    if finish is None:
        raise Unsupported(
            f"only DuckDB has {name}({distinct}{', '.join(str(a.type) for a in args)}) in this form"
        )
    return lambda results: cast(finish(results), result)


def _from_list(name: str, node: Node, step: Step) -> Finish | None:
    """`list`, `first` and `last` with an ORDER BY. They keep NULLs, so a FILTER cannot be written as one."""
    children, orders = node.get("children", ()), node.get("order_bys", {}).get("orders")
    if name in _ENDS and name_of(children[1]) == "create_sort_key":
        parts = children[1]["children"]
        orders = [_order(key, constant(scalar(way, []))) for key, way in zip(parts[::2], parts[1::2])]
    elif name not in ("list", "array_agg"):
        return None
    if not orders or node.get("filter"):
        raise Unsupported(f"only DuckDB has {_ENDS.get(name, name)} with a FILTER, or with no ORDER BY")
    value, order = scalar(children[0], step.rows.values), step.order(orders)
    listed = step.call(step.rows.dialect.ordered_list(step.column(value), order), pa.list_(value.type))
    if name in _ENDS:
        return lambda results: make(
            "list_get", value.type, listed(results), -1 if _ENDS[name] == "last" else 1
        )
    if node.get("aggregate_type") == "DISTINCT":
        return lambda results: TYPE_RULES["list_unique"](listed(results), literal(True))
    return listed


def _order(key: Node, words: str) -> Node:
    """From a sort key's "DESC NULLS LAST"."""
    return {
        "expression": key,
        "type": "DESCENDING" if words.startswith("DESC") else "ASCENDING",
        "null_order": words,
    }


def _in_its_own_way(name: str, args: Sequence[Expr], distinct: str, step: Step, over: str) -> Finish | None:
    """Those that standard SQL lacks, if the dialect has them."""
    value = args[0]
    if name == "count" and distinct and over and kind(value) != "float":
        return step.own("count_distinct", INT64, over, step.key(value))
    if name == "any_value" and "ORDER BY" in over and not distinct and kind(value) != "list":
        return step.own("first_not_null", value.type, over, step.column(value))
    if name in _BEST_ROWS and len(args) == 2:
        rank = make("case", args[1].type, make("is_null", BOOLEAN, value), Lit(None, args[1].type), args[1])
        return step.own(_BEST_ROWS[name], value.type, over, step.column(value), step.key(rank))
    return None


def _plain(name: str, args: Sequence[Expr], distinct: str, step: Step, over: str) -> Finish | None:
    def of(function: str, type: pa.DataType, *values: Expr) -> Finish:
        columns = map(step.key if distinct else step.column, values)
        return step.call(f"{function}({distinct}{', '.join(columns)}){over}", type)

    value = args[0]
    if (distinct and over) or (name == "any_value" and "ORDER BY" in over):
        return None
    if name in ("count", "count_star"):
        is_of_rows = value == literal(True) and not distinct
        return step.call(f"count(*){over}", INT64) if is_of_rows else of("count", INT64, value)
    if name in _EXTREMES and len(args) == 1:
        require_flat(value.type)
        site = Site(
            step.rows.dialect, make(_EXTREMES[name], value.type, value), [step.column(value)], over=over
        )
        return step.call(site.dialect.write(site), value.type)
    if name in ("sum", "avg", "mean", "count_if", "countif") and kind(value) in (*NUMBERS, "boolean"):
        value = cast(value, INT64) if kind(value) == "boolean" else value
        value = cast(value, FLOAT64) if kind(value) == "float" else as_decimal(value)
        total = of(
            "sum", FLOAT64 if kind(value) == "float" else pa.decimal128(DIGITS, type_of(value).scale), value
        )
        if name not in ("avg", "mean"):
            return total
        count = of("count", INT64, value)
        return lambda results: divide(total(results), count(results))
    if name in _SPREADS:
        return of(_SPREADS[name], FLOAT64, *args)
    if name == "corr" and not distinct:
        x, y = (make("case", FLOAT64, make("is_null", BOOLEAN, b), b, a) for a, b in (args, args[::-1]))
        shared = of("covar_pop", FLOAT64, x, y)
        ours, theirs = (of("stddev_pop", FLOAT64, each) for each in (x, y))
        return lambda results: divide(shared(results), make("mul", FLOAT64, ours(results), theirs(results)))
    return None


def _quantile(
    name: str, value: Expr, result: pa.DataType, details: Node, step: Step, over: str
) -> Finish | None:
    if details["desc"] or pa.types.is_list(result):
        return None
    [written] = details["quantiles"]
    share = constant(scalar({"type": "VALUE_CONSTANT", "value": written}, []))
    if name != "quantile_disc" and result == FLOAT64:
        return _interpolated(value, float(share), step, over)
    return None if over else _exact_quantile(name == "quantile_disc", value, share, step)


def _interpolated(value: Expr, share: float, step: Step, over: str) -> Finish | None:
    column, written = step.column(cast(value, FLOAT64)), step.rows.dialect.literal(share, FLOAT64)
    if share == 0.5 and over:
        return step.own("moving_median" if "ORDER BY" in over else "median", FLOAT64, over, column)
    if share == 0.5:
        return step.call(median_sql(column), FLOAT64)
    if over:
        return None  # DuckDB interpolates with a fused multiply-add, which Spark lacks
    return step.call(f"percentile_cont({written}) WITHIN GROUP (ORDER BY {column})", FLOAT64)


def _exact_quantile(is_discrete: bool, value: Expr, share: Any, step: Step) -> Finish | None:
    """One of the sorted values, or the median of decimals, whose last digit DuckDB rounds towards zero."""
    is_median = kind(value) == "decimal" and type_of(value).precision <= _DIGITS_OF_A_DOUBLE and share == 0.5
    if not (isinstance(share, Decimal) if is_discrete else is_median):
        return None
    column = step.column(value)
    listed = step.call(
        step.rows.dialect.ordered_list(column, [(step.key(value), False)]), pa.list_(value.type)
    )
    count = step.call(f"count({column})", INT64)

    def finish(results: Sequence[Expr]) -> Expr:
        def item(place: Expr) -> Expr:
            from_one = make("case", INT64, make("gt", BOOLEAN, place, 0), place, 1)
            return make("list_get", value.type, listed(results), from_one)

        above, below = share.as_integer_ratio()
        scaled = make("add", INT64, make("mul", INT64, count(results), above), below - 1)
        lower = item(make("quotient", INT64, scaled, below))
        if is_discrete:
            return lower
        upper = item(make("add", INT64, make("quotient", INT64, count(results), 2), 1))
        scale, times = type_of(value).scale, TYPE_RULES["mul"]
        units = cast(times(TYPE_RULES["add"](lower, upper), literal(10**scale)), INT64)
        return times(make("quotient", INT64, units, 2), literal(Decimal(1).scaleb(-scale)))

    return finish


def _joined_text(value: Expr, separator: str, distinct: str, orders: Sequence[Node], step: Step) -> Finish:
    dialect = step.rows.dialect
    if distinct and step.rows.sort_keys(orders)[0] != [value]:
        raise Unsupported("only DuckDB sorts distinct texts by another value")
    text, order = step.key(value), step.order(orders)
    return step.call(dialect.joined_text(text, dialect.text(separator), order, bool(distinct)), STRING)
