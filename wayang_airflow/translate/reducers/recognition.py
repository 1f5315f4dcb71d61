"""Recognises what a reducer does to each leaf: a sum, a minimum, a maximum, or taking it from one row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.translation import Fold, Term, Translation
from wayang_airflow.translate import terms
from wayang_airflow.translate.interpreter import elements
from wayang_airflow.translate.interpreter.calls import Interpreter
from wayang_airflow.translate.library import arithmetic, comparisons, decimals
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import both, columns_in, either, is_nan, is_none, negate
from wayang_airflow.translate.values import MOMENTS, NUMBERS, kind_of, merge
from wayang_airflow.types.elements import Composite, ElementType, Scalar

# Marks the columns of the second argument. No leaf's own name starts like this.
_SECOND = "\x1f"
_ORDERED = (*NUMBERS, *MOMENTS, "str")
# Python rounds a sum to 28 digits, which values of this many do not reach.
_SUMMED_DIGITS, _FINE_SCALE, _FINE_DIGITS = 18, 6, 22

#: How a row is chosen: by these terms of the first argument, and whether the least wins.
Ranking = tuple[tuple[Term, ...], bool]


def arguments(type: ElementType) -> tuple[Any, Any]:
    return elements.symbolic(type), elements.symbolic(type, _SECOND)


def recognised(t: Interpreter, returned: Any, first: Any, second: Any) -> Translation:
    """The folds of a reducer that `t` has read with these arguments."""
    result_type, results = elements.columns(t, returned)
    (own_type, ours), (_, theirs) = elements.columns(t, first), elements.columns(t, second)
    if _outline(result_type) != _outline(own_type):
        raise Refusal("a reducer whose result has another shape than its arguments")
    folding = _Folding(t)
    for result, a, b in zip(results, ours, theirs):
        folding.add(result, a, b)
    folding.choose_rows()
    folding.take_guards()
    arrows = (folding.output_type(index) for index in range(len(ours)))
    return Translation(
        _with_leaves(own_type, arrows),
        tuple(folding.values),
        folding.row.final_guard,
        folds=tuple(folding.folds),
        score=folding.score,
    )


class _Folding:
    def __init__(self, reducer: Interpreter) -> None:
        self._reducer = reducer
        #: Collects the guards on each single row.
        self.row = Interpreter()
        self.values: list[Term] = []
        self.folds: list[Fold] = []
        self.score: tuple[Term, ...] = ()
        self._rankings: dict[int, Ranking] = {}
        #: Conditions on a pair of rows that the engine's own aggregate takes care of.
        self._covered: set[Term] = set()

    def add(self, result: Term, a: Term, b: Term) -> None:
        fold = self._fold(result, a, b)
        if fold in ("sum", "all", "any"):
            self.row.present(a)
        if fold == "sum" and a.type == FLOAT64:
            self.row.guard(terms.test("is_negative_zero", a))  # engines start a sum from 0.0
        if fold == "sum" and kind_of(a) == "decimal":
            digits = _FINE_DIGITS if a.type.scale > _FINE_SCALE else _SUMMED_DIGITS
            a = decimals.narrowed(self.row, a, digits, a.type.scale) if a.type.precision > digits else a
        self.values.append(a)
        self.folds.append(fold)

    def _fold(self, result: Term, a: Term, b: Term) -> Fold:
        if result is a or result is b:
            return "first" if result is a else "last"
        for fold, combine in _combinations(kind_of(a)):
            for left, right in ((a, b), (b, a)):
                trial = Interpreter()
                if combine(trial, left, right) is result:
                    self._covered.update(guard[-1] for guard in trial.guards)
                    return fold
        for condition, (lesser, greater) in self._reducer.orderings.items():
            for winner, loser in ((a, b), (b, a)):
                is_choice = terms.choose(condition, winner, loser) is result
                is_choice = is_choice or terms.choose(negate(condition), loser, winner) is result
                if is_choice and (ranking := _ranking(lesser, greater, winner is a)):
                    self._rankings[len(self.folds)] = ranking
                    return "min" if ranking[1] else "max"
        raise Refusal("a reducer that is not made of sums, minima, maxima and a best row")

    def choose_rows(self) -> None:
        """A leaf ranked by itself is a plain minimum or maximum. The others come from the best row."""
        by_row = {r for index, r in self._rankings.items() if r[0] != (self.values[index],)}
        if len(by_row) > 1:
            raise Refusal("a reducer that takes values from several best rows")
        for ranking in by_row:
            chosen = [index for index, other in self._rankings.items() if other == ranking]
            if not columns_in(*ranking[0]) <= columns_in(*(self.values[index] for index in chosen)):
                raise Refusal("a reducer that ranks rows by a value which it changes")
            self.score = ranking[0]
            for index in chosen:
                self.folds[index] = "least" if ranking[1] else "greatest"
        for score, _ in self._rankings.values():
            for term in score:
                self.row.guard(either(is_none(term), is_nan(term)))
                self._covered.update((is_nan(term), is_nan(_swapped(term))))

    def take_guards(self) -> None:
        """Each guard on a pair must follow from one on a single row, or the function has no fold."""
        summed = columns_in(*(value for value, fold in zip(self.values, self.folds) if fold == "sum"))
        for guard in self._reducer.guards:
            if self._covered.intersection(guard):
                continue
            side = _side(*guard[-1:])
            own = [part if side == {False} else _swapped(part) for part in guard if _side(part) == side]
            if len(side) != 1 or columns_in(own[-1]) & summed:
                raise Refusal("a reducer that raises, or leaves a column type, for some pairs of rows")
            self.row.guard(both(*(part for part in own if not columns_in(part) & summed)))

    def output_type(self, index: int) -> pa.DataType:
        value = self.values[index]
        is_exact_sum = self.folds[index] == "sum" and kind_of(value) == "decimal"
        return pa.decimal128(decimals.PYTHON_DIGITS, value.type.scale) if is_exact_sum else value.type


def _combinations(kind: str) -> list[tuple[Fold, Callable[[Interpreter, Term, Term], Any]]]:
    if kind == "bool":
        return [
            ("any", lambda t, a, b: arithmetic.binary(t, "or_", a, b)),
            ("all", lambda t, a, b: arithmetic.binary(t, "and_", a, b)),
            ("any", lambda t, a, b: merge(comparisons.truth(t, a), a, b)),
            ("all", lambda t, a, b: merge(comparisons.truth(t, a), b, a)),
        ]
    return [("sum", lambda t, a, b: arithmetic.binary(t, "add", a, b))] if kind in NUMBERS else []


def _ranking(lesser: list[Any], greater: list[Any], first_wins: bool) -> Ranking | None:
    """From `lesser < greater`, which holds when the first argument wins, or when it loses."""
    if len(lesser) != len(greater) or not all(isinstance(term, Term) for term in (*lesser, *greater)):
        return None
    if any(kind_of(term) not in _ORDERED for term in lesser) or list(map(_swapped, lesser)) != greater:
        return None
    sides = _side(*lesser)
    if len(sides) != 1:
        return None
    first_is_lesser = sides == {False}
    return tuple(lesser if first_is_lesser else greater), first_is_lesser == first_wins


def _side(*roots: Term) -> set[bool]:
    """Which arguments the terms use: True stands for the second."""
    return {column.value.startswith(_SECOND) for column in columns_in(*roots)}


def _swapped(term: Term) -> Term:
    def other(column: Term) -> Term:
        name = column.value[1:] if column.value.startswith(_SECOND) else _SECOND + column.value
        return terms.column_like(column, name)

    return terms.replace_columns(term, other)


def _outline(type: ElementType) -> Any:
    return (type.cls, type.names, list(map(_outline, type.items))) if isinstance(type, Composite) else None


def _with_leaves(type: ElementType, arrows: Iterator[pa.DataType]) -> ElementType:
    if not isinstance(type, Composite):
        return Scalar(next(arrows))
    return Composite(type.names, tuple(_with_leaves(item, arrows) for item in type.items), type.cls)
