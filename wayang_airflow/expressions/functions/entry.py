"""All that is known about one function, for columns, lambdas, queries and pushdown alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.casts import cast, expect, make
from wayang_airflow.expressions.functions.site import Rule, slots_of
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.expressions.values import FLOAT64, KINDS, NUMBERS, STRING, Mismatch, kind_of


@dataclass(frozen=True)
class Function:
    """NULL in gives NULL out, unless it `takes_nulls`.

    One with only `bind` stands for other functions. One with no type rule comes only from a translated
    function or a query, where Python or DuckDB gives the type and is the reference.
    """

    name: str
    _: KW_ONLY
    #: The type rule: the types of the arguments and the result. FLOAT64 takes any number.
    takes: Sequence[pa.DataType] = ()
    gives: pa.DataType | None = None
    #: Or any other rule, from bound arguments to a bound expression. It raises Mismatch.
    bind: Callable[..., Expr] | None = None

    #: The meaning, which every engine is tested against. It raises Failure.
    python: Callable[..., Any] | None = None
    #: Or what makes it for one call, where it depends on the types. An aggregate's makes a Total.
    python_for: Callable[[Expr], Any] | None = None

    #: Standard SQL, or else what most engines write. A dialect lists only what differs.
    sql: Rule | None = None
    #: By the kind of the first argument, in place of `sql`.
    sql_by_kind: Mapping[str, Rule] = field(default_factory=dict)
    #: "WHEN ... THEN ..." for the arguments outside the domain of that SQL. Left out for a call `in_domain`.
    sql_check: Rule | None = None

    #: Whether a call may fail for some values. If so, it stays in its branch and behind earlier filters.
    fails: bool | Callable[[Expr], bool] = False
    is_aggregate: bool = False
    #: Whether it looks at the other rows of a window, in their order.
    needs_order: bool = False
    #: Whether its reference gets NULLs and failures as arguments. An aggregate then gets whole tuples.
    takes_nulls: bool = False
    #: Whether only its first argument is computed for every row.
    branches: bool = False
    #: Whether computing it twice costs less than naming its result.
    is_cheap: bool = False
    #: Whether its result is always named, so that it is computed once and within no other call.
    stands_alone: bool = False

    def __post_init__(self) -> None:
        if bool(self.takes) != (self.gives is not None) or (self.takes and self.bind):
            raise ValueError(f"The function {self.name} needs either `bind`, or `takes` and `gives`.")
        has_reference = self.python or self.python_for
        if (self.takes or (self.bind and (self.sql or self.sql_by_kind))) and not has_reference:
            raise ValueError(f"The function {self.name} has a type rule, so it needs a Python reference.")
        if self.sql_check and not self.fails:
            raise ValueError(
                f"The function {self.name} checks its arguments, so it must say that it `fails`."
            )
        if unknown := self.sql_by_kind.keys() - KINDS:
            raise ValueError(f"The function {self.name} has SQL for an unknown kind, {min(unknown)}.")
        for rule in (self.sql, self.sql_check, *self.sql_by_kind.values()):
            if isinstance(rule, str):
                slots_of(rule)

    @property
    def type_rule(self) -> Callable[..., Expr] | None:
        return self._bind_plainly if self.takes else self.bind

    def may_fail(self, call: Expr) -> bool:
        return not call.in_domain and (self.fails(call) if callable(self.fails) else self.fails)

    def reference(self, call: Expr) -> Any:
        assert self.python or self.python_for, f"{self.name} is never computed in Python"
        return self.python_for(call) if self.python_for else self.python

    def _bind_plainly(self, *args: Expr) -> Expr:
        if len(args) != len(self.takes):
            raise Mismatch(f"{self.name} cannot take {len(args)} arguments", f"Pass {len(self.takes)}.")
        return make(self.name, self.gives, *map(self._argument, args, self.takes))

    def _argument(self, arg: Expr, wanted: pa.DataType) -> Expr:
        kinds = NUMBERS if wanted == FLOAT64 else [kind_of(wanted)]
        return cast(expect(arg, kinds, "A .str method" if wanted == STRING else self.name, wanted), wanted)
