"""Bound expressions as SQL text, of a size that grows only with the number of their distinct parts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wayang_airflow.expressions.functions.registry import FUNCTIONS
from wayang_airflow.expressions.functions.site import Site
from wayang_airflow.expressions.nodes import Call, Col, Expr, Lit, postorder
from wayang_airflow.expressions.values import Unsupported, type_of
from wayang_airflow.plan.operators import Operator
from wayang_airflow.sql.dialects.base import Dialect
from wayang_airflow.sql.relation import Derived, Relation, new_name
from wayang_airflow.types.elements import ElementType

#: Engines write a column's expression out wherever it is used. Past this size, that must be stopped.
LARGEST_INLINED = 4000
# A part that is used twice is computed in a step of its own, and then named: a cheap one only past _SHORT,
# and only past _LONG if it may fail or there are _MANY_STEPS already. So is any part deeper than _DEEP.
_SHORT, _LONG, _DEEP, _MANY_STEPS = 40, 1500, 24, 40
# A part that cannot leave its branch or its loop has hard limits.
_LONGEST, _DEEPEST, _MOST_STEPS = 500_000, 150, 400
# Stands for an argument in a call's SQL. No text that reaches a query holds a lone surrogate.
_SLOT = re.compile("\ud800([0-9]+)\ud801")


@dataclass(frozen=True)
class Sql:
    text: str
    #: Its length once an engine has written out the columns that it reads.
    size: int = 0
    #: Whether computing it may fail for some rows, also through the columns that it reads.
    fallible: bool = False
    depth: int = 0
    #: How many steps of named parts must come before it.
    level: int = 0
    is_constant: bool = False

    @property
    def derived(self) -> Derived:
        return Derived(self.size, self.fallible)


class Renderer:
    """Writes `roots` over one relation: look each up, and select it from `source()`.

    The caller puts the roots from `in_branch_from` on in a branch, which not every row takes. Without
    `adds_steps`, as in a join's condition, every part is written where it is used.
    """

    def __init__(
        self,
        relation: Relation,
        roots: Sequence[Expr],
        op: Operator,
        dialect: Dialect,
        in_branch_from: int | None = None,
        adds_steps: bool = True,
    ) -> None:
        self._relation, self._op, self._dialect = relation, op, dialect
        self._adds_steps = adds_steps
        self._columns = dict(zip(relation.type.leaves, relation.columns))
        self._certain = _always_computed(roots[:in_branch_from])
        #: The calls that may fail, by themselves or by a call within them.
        self._failing: set[Expr] = set()
        self._risks: set[str] = set()
        self._named: list[list[str]] = []
        self._written: dict[Expr, Sql] = {}
        templates = {node: self._template(node) for node in postorder(*roots) if isinstance(node, Call)}
        uses = Counter(roots)
        for call, template in templates.items():
            uses.update(call.args[int(slot)] for slot in _SLOT.findall(template))
        for call, template in templates.items():
            self._written[call] = self._placed(call, self._filled(call, template), uses[call] > 1)

    def __getitem__(self, node: Expr) -> Sql:
        if node not in self._written:
            self._written[node] = self._leaf(node)
        return self._written[node]

    def source(self) -> Relation:
        relation = self._relation
        for items in self._named:
            body = f"SELECT *, {', '.join(items)} FROM {relation.name}"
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
        derived: Mapping[str, Derived],
    ) -> Relation:
        """A step that computes what was rendered."""
        return Relation(new_name(), type, body, (source,), order, derived, self._op, frozenset(self._risks))

    def _leaf(self, node: Expr) -> Sql:
        if isinstance(node, Col):
            name = self._columns[node.name]
            origin = self._relation.derived.get(name, Derived())
            return Sql(name, origin.size, origin.fallible)
        text = self._dialect.literal(node.value, type_of(node)) if isinstance(node, Lit) else node.value
        return Sql(text, len(text), is_constant=isinstance(node, Lit))

    def _template(self, call: Expr) -> str:
        """With a slot for each use of an argument, so that the uses can be counted."""
        self._dialect.check(call)
        fallible = frozenset(at for at, arg in enumerate(call.args) if arg in self._failing)
        if FUNCTIONS[call.function].may_fail(call):
            self._risks.add(call.function)
            self._failing.add(call)
        elif fallible:
            self._failing.add(call)
        slots = [f"\ud800{at}\ud801" for at in range(len(call.args))]
        site = Site(self._dialect, call, slots, self._op.id, fallible, call not in self._certain)
        return self._dialect.write(site)

    def _filled(self, call: Expr, template: str) -> Sql:
        pieces = _SLOT.split(template)
        args = [self[call.args[int(slot)]] for slot in pieces[1::2]]
        own_size, depths = sum(map(len, pieces[::2])), [arg.depth + 1 for arg in args]
        pieces[1::2] = [arg.text for arg in args]
        if call.function == "case" == call.args[-1].function and args[-1].depth:
            # A chain of choices is one CASE, however long.
            pieces[-3:] = " ", args[-1].text.removeprefix("CASE ")
            depths[-1] -= 1
        return Sql(
            "".join(pieces),
            own_size + sum(arg.size for arg in args),
            call in self._failing or any(arg.fallible for arg in args),
            max(depths, default=1),
            max((arg.level for arg in args), default=0),
            bool(args) and all(arg.is_constant for arg in args),
        )

    def _placed(self, call: Expr, sql: Sql, is_shared: bool) -> Sql:
        """The call's SQL where it is used, or the name of a column that holds it."""
        function, may_fail = FUNCTIONS[call.function], call in self._failing
        if may_fail or sql.is_constant or sql.level >= _MANY_STEPS:
            longest = _LONG
        else:
            longest = _SHORT if function.is_cheap else 0
        is_fixed = call.variables or function.is_aggregate or (may_fail and call not in self._certain)
        wants_name = function.stands_alone or sql.depth > _DEEP or (is_shared and len(sql.text) > longest)
        if wants_name and self._adds_steps and not is_fixed:
            is_large = sql.size > LARGEST_INLINED and (self._dialect.merges_steps or len(sql.text) > _LONG)
            sql = self._name(sql, pinned=may_fail or is_large or sql.depth > _DEEP)
        if sql.depth > _DEEPEST or sql.level > _MOST_STEPS or (is_shared and len(sql.text) > _LONGEST):
            raise Unsupported("it is too large for SQL")
        return sql

    def _name(self, sql: Sql, pinned: bool) -> Sql:
        name = new_name("h")
        if sql.level == len(self._named):
            self._named.append([])
        text = self._dialect.pinned.format(sql.text) if pinned else sql.text
        self._named[sql.level].append(f"{text} AS {name}")
        if pinned:
            return Sql(name, level=sql.level + 1)
        return Sql(name, sql.size, sql.fallible, level=sql.level + 1)


def _always_computed(roots: Sequence[Expr]) -> set[Expr]:
    """The calls that are in no branch."""
    pending, found = list(roots), set[Expr]()
    while pending:
        node = pending.pop()
        if isinstance(node, Call) and node not in found:
            found.add(node)
            pending.extend(node.args[:1] if FUNCTIONS[node.function].branches else node.args)
    return found
