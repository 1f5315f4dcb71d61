"""Bound expressions as SQL text, of a size that grows only with the number of their distinct parts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, fold
from wayang_airflow.expressions.values import type_of
from wayang_airflow.plan.operators import Operator
from wayang_airflow.sql.dialect import Dialect, Site, Unsupported
from wayang_airflow.sql.functions import may_fail
from wayang_airflow.sql.relation import Derived, Relation, new_name
from wayang_airflow.types.elements import ElementType

# A part that is longer or deeper than this is computed in a step of its own, and then named.
_LONG, _DEEP = 1500, 24
# A part that may fail cannot leave the branch that protects it, so it has a hard limit.
_LONGEST, _DEEPEST = 500_000, 150
_COLUMN = re.compile(r"\bc\d+\b")
_BRANCHING = ("case", "coalesce", "and", "or")


@dataclass(frozen=True)
class Sql:
    text: str
    #: Whether computing it may fail for some rows, also through the columns that it reads.
    fallible: bool = False
    depth: int = 0
    #: How many steps of named parts must come before it.
    level: int = 0
    is_constant: bool = False


class Renderer:
    """Writes expressions over one relation. Afterwards, select them from `source()`."""

    def __init__(self, relation: Relation, op: Operator, dialect: Dialect) -> None:
        self._relation, self._op, self._dialect = relation, op, dialect
        self._columns = dict(zip(relation.type.leaves, relation.columns))
        self._named: list[dict[str, str]] = []
        self.risks: set[str] = set()

    def render(self, expr: Expr, for_every_row: bool = True) -> Sql:
        """Without `for_every_row`, the caller puts the result in a branch."""
        certain = _always_computed(expr) if for_every_row else set()

        def visit(node: Expr, args: Sequence[Sql]) -> Sql:
            if node is not expr or not isinstance(node, Col):
                self._dialect.check(node)
            sql = self._write(node, args)
            is_big = len(sql.text) > _LONG or sql.depth > _DEEP
            if (
                is_big
                and node is not expr
                and isinstance(node, Call)
                and (id(node) in certain or not sql.fallible)
            ):
                return self._name(sql)
            if sql.depth > _DEEPEST or (sql.fallible and node is not expr and len(sql.text) > _LONGEST):
                raise Unsupported("the expression is too large for SQL")
            return sql

        return fold(expr, visit)

    def derived(self, sql: Sql) -> Derived:
        below = self._relation.derived
        inlined = sum(below[name].size for name in _COLUMN.findall(sql.text) if name in below)
        return Derived(inlined + (0 if _COLUMN.fullmatch(sql.text) else len(sql.text)), sql.fallible)

    def source(self) -> Relation:
        relation = self._relation
        for parts in self._named:
            items = ", ".join(
                f"{self._dialect.pinned.format(text)} AS {name}" for text, name in parts.items()
            )
            body = f"SELECT *, {items} FROM {relation.name}"
            relation = Relation(
                new_name(), relation.type, body, (relation,), relation.order, relation.derived
            )
        return relation

    def step(
        self,
        body: str,
        source: Relation,
        type: ElementType,
        order: tuple[bool, ...],
        derived: dict[str, Derived],
    ) -> Relation:
        """A step that computes what was rendered."""
        return Relation(new_name(), type, body, (source,), order, derived, self._op, frozenset(self.risks))

    def _write(self, node: Expr, args: Sequence[Sql]) -> Sql:
        if isinstance(node, Lit):
            return Sql(self._dialect.literal(node.value, type_of(node)), is_constant=True)
        if isinstance(node, Col):
            name = self._columns[node.name]
            return Sql(name, self._relation.derived.get(name, Derived()).fallible)
        site = Site(self._dialect, node, [a.text for a in args], self._op, [a.fallible for a in args])
        text = site.fill(self._dialect.rule(node))
        if fails := may_fail(node):
            self.risks.add(node.function)
        return Sql(
            text,
            fails or any(site.fallible),
            1 + max((arg.depth for arg in args), default=0),
            max((arg.level for arg in args), default=0),
            bool(args) and all(arg.is_constant for arg in args),
        )

    def _name(self, sql: Sql) -> Sql:
        if sql.level == len(self._named):
            self._named.append({})
        return Sql(self._named[sql.level].setdefault(sql.text, new_name("h")), level=sql.level + 1)


def _always_computed(expr: Expr) -> set[int]:
    """The ids of the parts that are in no branch."""
    pending, found = [expr], set()
    while pending:
        node = pending.pop()
        if id(node) not in found and isinstance(node, Call):
            found.add(id(node))
            pending.extend(node.args[:1] if node.function in _BRANCHING else node.args)
    return found
