"""What a SQL engine must say about itself. A dialect is mostly tables of what it writes in its own way."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions import regex
from wayang_airflow.expressions.casts import CASTS
from wayang_airflow.expressions.functions.conversions import STANDARD_CASTS
from wayang_airflow.expressions.functions.entry import Function
from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.functions.site import Rule, Site, slots_of
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.expressions.values import KINDS, MICROSECOND, NANOSECONDS, Unsupported, kind, kind_of


class Dialect:
    name: ClassVar[str]
    #: In place of a function's standard SQL: by "name:kind" of the first argument (see `kind_of`), or by
    #: "name". None means that the engine has no exact form.
    functions: ClassVar[Mapping[str, Rule | None]]
    #: In place of `STANDARD_CASTS`, by the kinds in `CASTS`. A value that does not fit gives NULL.
    #: A text arrives without outer spaces, and is NULL unless it has its form in `TEXT_FORMS`.
    casts: ClassVar[Mapping[tuple[str, str], Rule | None]] = {}
    #: What a query's aggregates and windows need beyond standard SQL; `sql.query.aggregates` names them.
    #: Templates with {0} and {1} for the arguments, and {over} for the window, if there is one.
    aggregates: ClassVar[Mapping[str, str]] = {}
    #: Names of the plain types. Override `type_name` for the others.
    types: ClassVar[Mapping[pa.DataType, str]]
    #: A flavour of `expressions.regex`.
    patterns: ClassVar[str]
    #: Without "semi" and "anti" here, they are written with EXISTS; without "asof", with a window.
    joins: ClassVar[Mapping[str, str]] = {
        "inner": "JOIN",
        "left": "LEFT JOIN",
        "right": "RIGHT JOIN",
        "full": "FULL JOIN",
    }
    #: Whether a full join is refused unless its condition has an equality of the two sides.
    full_join_needs_key: ClassVar[bool] = False
    #: A join's test for keys whose NULLs match. The engine must be able to hash it.
    same_key: ClassVar[str] = "({0} IS NOT DISTINCT FROM {1})"
    #: The value {0}, made volatile: the engine must not copy it into a condition or compute it earlier.
    pinned: ClassVar[str] = "CASE WHEN random() >= 0 THEN {0} END"
    #: Whether the engine copies a step's expressions into the next one, unless they are pinned.
    merges_steps: ClassVar[bool] = False
    #: Whether it can be told to compute a step once, however often that is read.
    stores_steps: ClassVar[bool] = False
    #: Whether it already takes an expression that can fail the query for volatile.
    failure_is_pinned: ClassVar[bool] = False
    #: A double from 0 up to 1: at random, and as a hash of {0}, a list of values. None refuses seeds.
    random: ClassVar[str] = "random()"
    hashed: ClassVar[str | None] = None
    #: An executor should keep a relation whose `depth` is past this, and go on from the result.
    deepest: ClassVar[int] = 60
    #: Whether `min_by` and `max_by` are much quicker on one struct than on each of its fields.
    picks_rows_as_structs: ClassVar[bool] = False
    #: Whether a running query can hand a row to a function in this process.
    calls_python: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        for key, rule in cls.functions.items():
            name, _, of_kind = key.partition(":")
            if name not in FUNCTIONS or (of_kind and of_kind not in KINDS):
                raise ValueError(f"{cls.name} has SQL for {key}, but there is no such function or kind.")
            if isinstance(rule, str):
                slots_of(rule)
        if unknown := cls.casts.keys() - CASTS:
            raise ValueError(f"{cls.name} has SQL for {min(unknown)}, but there is no such cast.")

    def write(self, site: Site) -> str:
        """One call. Raises Unsupported where the engine cannot keep its meaning."""
        call, function = site.call, FUNCTIONS[site.call.function]
        sql = site.fill(self._rule(function, kind(call.args[0]) if call.args else ""))
        check = site.fill(function.sql_check) if function.sql_check and not call.in_domain else ""
        return f"CASE {check} ELSE {sql} END" if check else sql

    def _rule(self, function: Function, of_kind: str) -> Rule:
        general = function.sql_by_kind.get(of_kind) or self.functions.get(function.name, function.sql)
        if (rule := self.functions.get(f"{function.name}:{of_kind}", general)) is None:
            raise Unsupported(f"{self.name} has no exact {function.name}" + (of_kind and f" for {of_kind}"))
        return rule

    def cast_rule(self, source: str, target: str) -> Rule | None:
        return self.casts.get((source, target), STANDARD_CASTS.get((source, target)))

    def check(self, call: Expr) -> None:
        """Sees every call of an expression, and may raise Unsupported for its types."""

    def type_name(self, arrow: pa.DataType) -> str:
        """The SQL type that holds values of this type."""
        if pa.types.is_decimal128(arrow) and 0 <= arrow.scale <= arrow.precision:
            return f"DECIMAL({arrow.precision}, {arrow.scale})"
        if arrow not in self.types:
            raise Unsupported(f"{self.name} has no type for {arrow}")
        return self.types[arrow]

    def text(self, value: str) -> str:
        """A text literal."""
        raise NotImplementedError

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        """Standard SQL for the usual kinds, with durations as a count of their unit."""
        kind, type = kind_of(arrow), self.type_name(arrow)
        if value is None:
            return f"CAST(NULL AS {type})"
        if kind == "string":
            return self.text(value)
        if kind == "boolean":
            return "TRUE" if value else "FALSE"
        if kind == "duration":
            value = value // MICROSECOND * 1000 // NANOSECONDS[arrow.unit]
        if kind in ("integer", "duration"):
            return f"CAST({int(value)} AS {type})"
        if kind == "float":
            text = repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")
        elif kind == "decimal":
            text = format(Decimal(value), "f")
        elif kind in ("timestamp", "instant"):
            text = (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat(" ")
        elif kind in ("date", "time"):
            text = value.isoformat()
        else:
            raise Unsupported(f"{self.name} has no literal of {arrow}")
        return f"CAST('{text}' AS {type})"

    def pattern(self, pattern: str, repeated: bool = False) -> str:
        """A pattern of Python's in the engine's syntax; `repeated` if every match is wanted."""
        try:
            return regex.exactly(pattern, self.patterns, repeated)
        except Unsupported as error:
            raise Unsupported(f"{self.name} has no exact form of {error}") from None

    def fail(self, message: str, type: str) -> str:
        """SQL of this type that fails the query with the text `message`, if and when a row reaches it."""
        raise NotImplementedError

    def key(self, sql: str, arrow: pa.DataType) -> str:
        """A value as it must be written to be grouped, joined or sorted by. May raise Unsupported."""
        return sql

    def ordered_list(self, value: str, keys: Sequence[tuple[str, bool]]) -> str:
        """An aggregate that lists values, NULLs too, in the order of `keys`. NULL for no rows."""
        return f"array_agg({value} ORDER BY {order_sql(keys)})"

    def joined_text(self, text: str, separator: str, keys: Sequence[tuple[str, bool]], distinct: bool) -> str:
        """An aggregate that joins texts in the order of `keys`: each with whether it descends, NULL last."""
        return f"string_agg({'DISTINCT ' if distinct else ''}{text}, {separator} ORDER BY {order_sql(keys)})"


def order_sql(keys: Iterable[tuple[str, bool]]) -> str:
    """Each key comes with whether it descends."""
    return ", ".join(f"{key}{' DESC' if descends else ''} NULLS LAST" for key, descends in keys)
