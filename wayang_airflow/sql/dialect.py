"""What a SQL engine must say about itself. A dialect is mostly tables; the meanings are in `functions`."""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Expr, Lit
from wayang_airflow.expressions.values import kind_of, type_of
from wayang_airflow.plan.operators import Operator

FAILURES = ("zero", "overflow", "domain")


class Unsupported(Exception):
    """The engine cannot keep a meaning. The message is the reason for refusing the operator."""


@dataclass(frozen=True)
class Site:
    """One call that is being written. Each of `args` is SQL that needs no more brackets."""

    dialect: Dialect
    call: Call
    args: Sequence[str]
    op: Operator
    #: For each argument, whether computing it may fail.
    fallible: Sequence[bool] = ()

    @property
    def type(self) -> str:
        """The SQL type of the result."""
        return self.dialect.type_name(type_of(self.call))

    def arg_type(self, index: int = 0) -> pa.DataType:
        return type_of(self.call.args[index])

    def value(self, index: int) -> Any:
        """The value of a literal argument; None for any other."""
        arg = self.call.args[index]
        return arg.value if isinstance(arg, Lit) else None

    def fail(self, cause: str, shown: str | None = None) -> str:
        """SQL of the result's type that fails the query. `shown` is SQL for a text to put in the message."""
        # In two halves, so that an error which merely quotes the query does not hold the mark.
        parts = ["'[wayang'", f"':{cause}:{self.op.id}:'", *([shown] if shown else []), "':wayang]'"]
        return self.dialect.fail(f"({' || '.join(parts)})", self.type)

    def fill(self, rule: Rule) -> str:
        """A template takes {0}, {1}..., {args}, {type}, and the failures {zero}, {overflow} and {domain}."""
        if not isinstance(rule, str):
            return rule(self)
        used = {name for _, name, _, _ in string.Formatter().parse(rule)}
        named = {cause: self.fail(cause) for cause in FAILURES if cause in used}
        if "type" in used:
            named["type"] = self.type
        return rule.format(*self.args, args=", ".join(self.args), **named)

    def using(self, *args: str) -> Site:
        """The same call over other SQL."""
        return replace(self, args=args)

    def apply(self, function: str, result: pa.DataType, *args: tuple[str, pa.DataType] | Lit) -> str:
        """Another function of the dialect, over literals and pairs of SQL and type."""
        nodes = tuple(arg if isinstance(arg, Lit) else Call("sql", (), arg[1]) for arg in args)
        texts = [self.dialect.literal(a.value, type_of(a)) if isinstance(a, Lit) else a[0] for a in args]
        call = Call(function, nodes, result)
        return Site(self.dialect, call, texts, self.op, [False] * len(args)).fill(self.dialect.rule(call))


#: SQL that needs no more brackets: a template for `Site.fill`, or a function.
Rule = str | Callable[[Site], str]


class Dialect:
    """Start `functions` from `functions.STANDARD`, and `casts` from `casts.STANDARD`."""

    name: ClassVar[str]
    #: By "name:kind" of the first argument (see `kind_of`), then by "name". None means that there is none.
    functions: ClassVar[Mapping[str, Rule | None]]
    #: By the kinds in `binding_casts.CASTS`. A value that does not fit gives NULL, or fails in the engine.
    #: A text arrives without outer spaces, and is NULL unless it has its form in `TEXT_FORMS`.
    casts: ClassVar[Mapping[tuple[str, str], Rule | None]]
    #: Names of the plain types. Override `type_name` for the others.
    types: ClassVar[Mapping[pa.DataType, str]]
    #: A flavour of `patterns.portable`.
    patterns: ClassVar[str]
    #: Without "semi" and "anti" here, they are written with EXISTS.
    joins: ClassVar[Mapping[str, str]] = {
        "inner": "JOIN",
        "left": "LEFT JOIN",
        "right": "RIGHT JOIN",
        "full": "FULL JOIN",
    }
    #: A join's test for keys whose NULLs match. The engine must be able to hash it.
    same_key: ClassVar[str] = "({0} IS NOT DISTINCT FROM {1})"
    #: The value {0}, made volatile: the engine must not copy it into a condition or compute it earlier.
    pinned: ClassVar[str] = "CASE WHEN random() >= 0 THEN {0} END"
    #: A double from 0 up to 1: at random, and as a hash of {0}, a list of values. None refuses seeds.
    random: ClassVar[str] = "random()"
    hashed: ClassVar[str | None] = None
    #: An executor should keep a relation whose `depth` is past this, and go on from the result.
    deepest: ClassVar[int] = 60
    #: Whether a running query can hand a row to a function in this process.
    calls_python: ClassVar[bool] = False

    def rule(self, call: Call) -> Rule:
        kind = kind_of(type_of(call.args[0])) if call.args else ""
        for key in (f"{call.function}:{kind}", call.function):
            if key in self.functions:
                rule = self.functions[key]
                break
        else:
            rule = None
        if rule is None:
            raise Unsupported(f"{self.name} has no exact {call.function}" + (f" for {kind}" if kind else ""))
        return rule

    def check(self, node: Expr) -> None:
        """Sees every node that is computed with, but not a column that only passes through."""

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
        from wayang_airflow.sql.casts import standard_literal

        return standard_literal(self, value, arrow)

    def fail(self, message: str, type: str) -> str:
        """SQL of this type that fails the query with the text `message`, if and when a row reaches it."""
        raise NotImplementedError

    def key(self, sql: str, arrow: pa.DataType) -> str:
        """A value as it must be written to be grouped, joined or sorted by. May raise Unsupported."""
        return sql


def median(value: str, over: str = "") -> str:
    """Of doubles. `percentile_cont` rounds otherwise, and gives NaN beside an infinity."""
    lower, upper = (
        f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {value}{way}){over}" for way in ("", " DESC")
    )
    return f"CASE WHEN {lower} = {upper} THEN {lower} ELSE {lower} / 2 + {upper} / 2 END"
