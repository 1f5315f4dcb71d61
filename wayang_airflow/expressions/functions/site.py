"""What a function's SQL is written with."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit
from wayang_airflow.expressions.values import type_of

FAILURES = ("zero", "overflow", "domain")
#: What a template may name, besides the arguments {0}, {1} and so on. See `Site.fill`.
SLOTS = ("args", "type", "over", "pattern", "repeated_pattern", *FAILURES)


class Syntax(Protocol):
    """What a function may ask of a SQL dialect. `sql.dialects.base` describes each member."""

    @property
    def name(self) -> str: ...

    def write(self, site: Site) -> str: ...

    def cast_rule(self, source: str, target: str) -> Rule | None: ...

    def type_name(self, arrow: pa.DataType) -> str: ...

    def text(self, value: str) -> str: ...

    def literal(self, value: Any, arrow: pa.DataType) -> str: ...

    def pattern(self, pattern: str, repeated: bool = False) -> str: ...

    def fail(self, message: str, type: str) -> str: ...

    def key(self, sql: str, arrow: pa.DataType) -> str: ...

    def ordered_list(self, value: str, keys: Sequence[tuple[str, bool]]) -> str: ...


@dataclass(frozen=True)
class Site:
    """One call that is being written. Each of `args` is opaque SQL that needs no more brackets."""

    dialect: Syntax
    call: Expr
    args: Sequence[str]
    #: The operator that a failure is laid to.
    operator_id: int = 0
    #: The positions of the arguments that may fail when they are computed.
    fallible: frozenset[int] = frozenset()
    #: Whether some rows must not compute it.
    in_branch: bool = False
    #: " OVER (...)" for a call in a window.
    over: str = ""

    @property
    def type(self) -> str:
        """The SQL type of the result."""
        return self.dialect.type_name(type_of(self.call))

    @property
    def can_join(self) -> bool:
        """Whether its arguments may be the keys of a join, which are computed for every row."""
        return not (self.call.variables or (self.fallible and self.in_branch))

    def arg_type(self, index: int = 0) -> pa.DataType:
        return type_of(self.call.args[index])

    def value(self, index: int) -> Any:
        """The value of a literal argument; None for any other."""
        arg = self.call.args[index]
        return arg.value if isinstance(arg, Lit) else None

    def fail(self, cause: str, shown: str | None = None) -> str:
        """SQL of the result's type that fails the query. `shown` is SQL for a text to put in the message."""
        # In two halves, so that an error which merely quotes the query does not hold the mark.
        parts = ["'[wayang'", f"':{cause}:{self.operator_id}:'", *([shown] if shown else []), "':wayang]'"]
        return self.dialect.fail(f"({' || '.join(parts)})", self.type)

    def fill(self, rule: Rule) -> str:
        """A template takes {0}, {1}..., {args}, {type}, {over}, and each of the `FAILURES`, as {zero}.

        {pattern} is the second argument as the engine's regular expression, and {repeated_pattern} is the
        same for a function that finds every match.
        """
        if not isinstance(rule, str):
            return rule(self)
        return rule.format(*self.args, **{name: self._slot(name) for name in slots_of(rule)})

    def using(self, *args: str) -> Site:
        """The same call over other SQL."""
        return replace(self, args=args)

    def apply(self, function: str, result: pa.DataType, *args: tuple[str, pa.DataType] | Lit) -> str:
        """Another function, over literals and pairs of SQL and type that are in its domain."""
        nodes = tuple(arg if isinstance(arg, Lit) else Col("", arg[1]) for arg in args)
        texts = [self.dialect.literal(a.value, type_of(a)) if isinstance(a, Lit) else a[0] for a in args]
        call = Call(function, nodes, result, in_domain=True)
        return self.dialect.write(Site(self.dialect, call, texts, self.operator_id))

    def instead(self, function: str, result: pa.DataType | None = None) -> str:
        """Another function of the same arguments, which are in its domain."""
        call = Call(function, self.call.args, result or self.call.type, in_domain=True)
        return self.dialect.write(replace(self, call=call))

    def _slot(self, name: str) -> str:
        if name in FAILURES:
            return self.fail(name)
        if name.endswith("pattern"):
            return self.dialect.text(self.dialect.pattern(self.value(1), repeated=name != "pattern"))
        if name == "over":
            return self.over
        return self.type if name == "type" else ", ".join(self.args)


#: SQL that needs no more brackets: a template for `Site.fill`, or a function.
Rule = str | Callable[[Site], str]


@functools.lru_cache(maxsize=1024)
def slots_of(template: str) -> frozenset[str]:
    """The slots that it names. Raises ValueError for one that there is not."""
    names = {name for _, name, _, _ in string.Formatter().parse(template) if name and not name.isdigit()}
    if unknown := names.difference(SLOTS):
        raise ValueError(f"The template {template!r} has an unknown slot, {{{min(unknown)}}}.")
    return frozenset(names)


def chained(sign: str) -> Callable[[Site], str]:
    """All the arguments, bracketed in halves, since engines parse a flat chain as a deep tree."""

    def joined(parts: Sequence[str]) -> str:
        middle = len(parts) // 2
        return f"({joined(parts[:middle])} {sign} {joined(parts[middle:])})" if middle else parts[0]

    return lambda site: joined(site.args)


def keyed(template: str) -> Callable[[Site], str]:
    """For a function that orders or groups its first argument."""

    def write(site: Site) -> str:
        return site.using(site.dialect.key(site.args[0], site.arg_type()), *site.args[1:]).fill(template)

    return write
