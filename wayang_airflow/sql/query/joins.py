"""The joins of DuckDB's plans. Subqueries have become joins there too."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from wayang_airflow.expressions.casts import cast, make
from wayang_airflow.expressions.functions.logic import balanced
from wayang_airflow.expressions.nodes import Call, Col, Expr, columns_of, conjuncts, substitute
from wayang_airflow.expressions.values import BOOLEAN, INT64, Unsupported, type_of
from wayang_airflow.sql import steps
from wayang_airflow.sql.query.rows import Rows
from wayang_airflow.sql.query.scalars import operator, scalar
from wayang_airflow.sql.query.statement import Node
from wayang_airflow.sql.query.types import require_flat
from wayang_airflow.sql.relation import table
from wayang_airflow.sql.rendering import Renderer
from wayang_airflow.sql.reshaping import nearest_keys

_KINDS = {"INNER": "inner", "LEFT": "left", "RIGHT": "right", "FULL": "full", "OUTER": "full"}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_DIRECTIONS = {"COMPARE_GREATERTHANOREQUALTO": "backward", "COMPARE_LESSTHANOREQUALTO": "forward"}
_MANY_ROWS = "More than one row returned by a subquery used as an expression"


def is_inner(node: Node) -> bool:
    is_join = node["type"] in ("LOGICAL_COMPARISON_JOIN", "LOGICAL_ANY_JOIN")
    return bool(node["type"] == "LOGICAL_CROSS_PRODUCT" or (is_join and node["join_type"] == "INNER"))


def inner(node: Node, rows_of: Callable[[Node], Rows]) -> Rows:
    """A tree of inner joins, in the order written, except that each table waits until it has a key."""
    sides: list[tuple[Rows, list[str]]] = []
    conditions: list[Expr] = []
    results = _flatten(node, rows_of, sides, conditions, (f"g{n}" for n in itertools.count()))
    rows, names = sides.pop(0)
    while sides:
        keyed = (side for side in sides if any(_is_key(c, names, side[1]) for c in conditions))
        other, more = side = next(keyed, sides[0])
        sides = [each for each in sides if each is not side]
        ready = [c for c in conditions if columns_of(c) <= {*names, *more}]
        keys = [c for c in ready if _is_key(c, names, more)]
        conditions = [c for c in conditions if c not in ready]
        pair, names = _Pair(rows, other), names + more
        columns = dict(zip(names, pair.ours + pair.theirs))
        rows = pair.join("inner", [substitute(key, columns) for key in keys])
        if rest := [substitute(c, columns) for c in ready if c not in keys]:
            rows = rows.where(balanced("and", *rest))
    return rows.giving([dict(zip(names, rows.values))[result.name] for result in results])


def _flatten(
    node: Node,
    rows_of: Callable[[Node], Rows],
    sides: list[tuple[Rows, list[str]]],
    conditions: list[Expr],
    names: Iterator[str],
) -> list[Col]:
    if not is_inner(node):
        rows = rows_of(node)
        columns = [Col(next(names), value.type) for value in rows.values]
        sides.append((rows, [column.name for column in columns]))
        return columns
    ours, theirs = (_flatten(child, rows_of, sides, conditions, names) for child in node["children"])
    conditions += conditions_of(node, ours, theirs)
    return [*kept(node, "left", ours), *kept(node, "right", theirs)]  # type: ignore[list-item]


def _is_key(condition: Expr, ours: Sequence[str], theirs: Sequence[str]) -> bool:
    if not (isinstance(condition, Call) and condition.function in ("eq", "same")):
        return False
    a, b = (columns_of(arg) for arg in condition.args)
    return bool(a and b) and any(x <= set(ours) and y <= set(theirs) for x, y in ((a, b), (b, a)))


def conditions_of(node: Node, ours: Sequence[Expr], theirs: Sequence[Expr]) -> list[Expr]:
    whole = [node[key] for key in ("condition", "predicate") if key in node]
    found = []
    for part in node.get("conditions", ()):
        if "right" in part:
            found.append(
                operator(part["comparison"], [scalar(part["left"], ours), scalar(part["right"], theirs)])
            )
        else:
            whole.append(part["left"])
    return found + [c for part in whole for c in conjuncts(cast(scalar(part, [*ours, *theirs]), BOOLEAN))]


def kept(node: Node, side: str, values: Sequence[Expr]) -> Sequence[Expr]:
    return [values[at] for at in node.get(f"{side}_projection_map") or range(len(values))]


def outer(node: Node, left: Rows, right: Rows) -> Rows:
    """Any one join, with its sides as they are."""
    kind = node["join_type"]
    if kind == "SINGLE":
        return _single(node, left, right)
    pair = _Pair(left, right)
    conditions = conditions_of(node, pair.ours, pair.theirs)
    ours, theirs = kept(node, "left", pair.ours), kept(node, "right", pair.theirs)
    if kind in _KINDS:
        return pair.join(_KINDS[kind], conditions).giving([*ours, *theirs])
    if kind in ("SEMI", "ANTI"):
        return pair.join(kind.lower(), conditions).giving(ours)
    if kind == "MARK":
        marked = pair.marked(conditions)
        return marked.giving([*ours, marked.values[-1]])
    raise Unsupported(f"only DuckDB has a {kind} join")


def as_of(node: Node, left: Rows, right: Rows) -> Rows:
    """Each left row learns the nearest right key, and is then joined on equality."""
    parts = sorted(node["conditions"], key=lambda part: part.get("comparison") != "COMPARE_EQUAL")
    tests = [part.get("comparison") for part in parts]
    is_plain = set(tests[:-1]) <= {"COMPARE_EQUAL"} and tests[-1] in _DIRECTIONS
    if not is_plain or node["join_type"] not in ("INNER", "LEFT") or {"condition", "predicate"} & node.keys():
        raise Unsupported("only DuckDB has an ASOF join other than an inner or left one on = and >= or <=")
    count = len(parts)
    ours, theirs = (
        rows.unordered().giving([*rows.values, *(scalar(part[side], rows.values) for part in parts)]).stored()
        for side, rows in (("left", left), ("right", right))
    )
    our_keys, their_keys = ours.values[-count:], theirs.values[-count:]
    require_flat(*map(type_of, our_keys))
    type = steps.row_type([*ours.values, our_keys[-1]])
    sides = ours.relation, theirs.relation
    searched = nearest_keys(
        *sides, our_keys, their_keys, [_DIRECTIONS[tests[-1]]], type, left.op, left.dialect
    )
    single = steps.first_per_key(theirs.relation, their_keys, [], [], left.op, left.dialect)
    pair = _Pair(
        replace(ours, relation=searched, values=steps.leaves(type)), replace(theirs, relation=single)
    )
    *by, _, nearest = pair.ours[len(left.values) :]
    conditions = [make("eq", BOOLEAN, *keys) for keys in zip([*by, nearest], pair.theirs[-count:])]
    results = kept(node, "left", pair.ours[: len(left.values)]), kept(node, "right", pair.theirs[:-count])
    return pair.join(_KINDS[node["join_type"]], conditions).giving([*results[0], *results[1]])


def _single(node: Node, left: Rows, right: Rows) -> Rows:
    """A subquery that is used as a value, and so may give one row at most."""
    parts = node.get("conditions", ())
    if not all(part.get("comparison") in ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM") for part in parts):
        raise Unsupported("only DuckDB can count this subquery's rows")
    width = len(right.values)
    keyed = (
        right.unordered().giving([*right.values, *(scalar(p["right"], right.values) for p in parts)]).stored()
    )
    keys = ", ".join(keyed.key(index) for index in range(width, len(keyed.values)))
    items = [
        *keyed.relation.columns[:width],
        f"count(*) OVER ({keys and 'PARTITION BY ' + keys}) AS c{width}",
    ]
    counted = keyed.then(
        f"SELECT {', '.join(items)} FROM {keyed.relation.name}", [*keyed.types[:width], INT64]
    )
    pair = _Pair(left, counted)
    *theirs, count = pair.theirs
    is_many = make("gt", BOOLEAN, count, 1)
    checked = [
        make("case", value.type, is_many, make("error", value.type, _MANY_ROWS), value)
        for value in kept(node, "right", theirs)
    ]
    joined = pair.join("left", conditions_of(node, pair.ours, theirs))
    return joined.giving([*kept(node, "left", pair.ours), *checked])


class _Pair:
    """Two sides whose columns are numbered through, so that one expression can read both."""

    def __init__(self, left: Rows, right: Rows) -> None:
        self._left, self._right = (rows.unordered().stored(pinned=True) for rows in (left, right))
        self._types = self._left.types + self._right.types
        self._both = table("", steps.row_type([Col("", arrow) for arrow in self._types]))
        leaves, self._width = steps.leaves(self._both.type), len(self._left.types)
        self.ours = leaves[: len(left.values)]
        self.theirs = leaves[self._width :][: len(right.values)]
        renamed = (
            f"{old} AS {new}"
            for old, new in zip(self._right.relation.columns, self._both.columns[self._width :])
        )
        self._a = f"(SELECT {', '.join(self._left.relation.columns)} FROM {self._left.relation.name}) a"
        self._b = f"(SELECT {', '.join(renamed)} FROM {self._right.relation.name}) b"

    def join(self, how: str, conditions: Sequence[Expr]) -> Rows:
        dialect, is_filter = self._left.dialect, how in ("semi", "anti")
        if how == "full" and dialect.full_join_needs_key and not any(map(self._is_key, conditions)):
            raise Unsupported(f"a full join in {dialect.name} needs an equality")
        if how in dialect.joins:
            rest = f"{dialect.joins[how]} {self._b} ON {self._all(conditions)}"
        else:
            rest = f"WHERE {'NOT ' if how == 'anti' else ''}{self._exists(conditions)}"
        types = self._left.types if is_filter else self._types
        joined = self._left.then(f"SELECT * FROM {self._a} {rest}", types, self._right)
        return replace(joined, values=self.ours if is_filter else self.ours + self.theirs)

    def marked(self, conditions: Sequence[Expr]) -> Rows:
        """The left rows, and then SQL's IN or EXISTS: NULL where only a NULL stands in a match's way."""
        certain = [c for c in conditions if isinstance(c, Call) and c.function == "same"]
        doubtful = [c for c in conditions if c not in certain]
        branches = f"WHEN {self._exists(conditions)} THEN TRUE"
        if doubtful:
            test = doubtful[0]
            if len(doubtful) > 1 or not isinstance(test, Call) or test.function not in _COMPARISONS:
                raise Unsupported("only DuckDB compares several columns with a subquery")
            ours, theirs = (make("is_null", BOOLEAN, side) for side in test.args)
            unknown = (
                f"({self._all([ours])} AND {self._exists(certain)}) OR {self._exists([*certain, theirs])}"
            )
            branches += f" WHEN {unknown} THEN NULL"
        body = f"SELECT *, CASE {branches} ELSE FALSE END AS c{self._width} FROM {self._a}"
        return self._left.then(body, [*self._left.types, BOOLEAN], self._right)

    def _is_key(self, condition: Expr) -> bool:
        return _is_key(condition, sorted(columns_of(*self.ours)), sorted(columns_of(*self.theirs)))

    def _exists(self, conditions: Sequence[Expr]) -> str:
        return f"EXISTS (SELECT 1 FROM {self._b} WHERE {self._all(conditions)})"

    def _all(self, conditions: Sequence[Expr]) -> str:
        dialect = self._left.dialect
        sides = [each.args if each.function == "same" else (each,) for each in conditions]
        roots = [root for pair in sides for root in pair]
        renderer, texts = Renderer(self._both, roots, self._left.op, dialect, adds_steps=False), []
        for pair in sides:
            if len(pair) == 2:
                keys = (dialect.key(renderer[side].text, type_of(side)) for side in pair)
                texts.append(dialect.same_key.format(*keys))
            else:
                texts.append(renderer[pair[0]].text)
        return " AND ".join(texts) or "TRUE"
