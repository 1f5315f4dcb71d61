"""Reducers that ask whether a value is blank (None, zero or empty), as `(a or 0) + (b or 0)` does.

Such a reducer is recognised on values that are not blank. It is then read again with each blank: where it
treats one as the engine's aggregate does, the engine gets those rows too. The others are odd.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from wayang_airflow.expressions.nodes import postorder
from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.translation import Fold, Term, Translation
from wayang_airflow.translate import terms
from wayang_airflow.translate.interpreter.calls import Interpreter
from wayang_airflow.translate.library import arithmetic, comparisons
from wayang_airflow.translate.reducers import recognition
from wayang_airflow.translate.refusal import Raises, Refusal
from wayang_airflow.translate.values import Mixed, Struct, kind_of, structure
from wayang_airflow.types.elements import ElementType

# The reducer is read once or more for each leaf.
_MOST_LEAVES = 100
_CAN_BE_EMPTY = ("int", "float", "decimal", "str")

#: What one leaf is in the first argument, and in the second.
Pair = tuple[Any, Any]


def translate(udf: Udf, type: ElementType) -> Translation | None:
    """None if the reducer is no fold on other values either."""
    if len(type.leaves) > _MOST_LEAVES:
        return None
    try:
        return _Cases(udf, type).translation()
    except (Raises, Refusal):
        return None


class _Cases:
    def __init__(self, udf: Udf, type: ElementType) -> None:
        self._udf = udf
        self._first, second = recognition.arguments(type)
        self._columns: list[Pair] = list(zip(_leaves(self._first), _leaves(second)))
        self._places = [place for place, (a, _) in enumerate(self._columns) if isinstance(a, Term)]
        #: The leaves that are taken not to be None, and those that are taken to be true.
        self._present, self._true = set(self._places), set[int]()

    def translation(self) -> Translation:
        found = self._with_few_assumptions()
        assumed = self._present | self._true
        apart = assumed if len(assumed) == 1 else self._independent()
        odd = list(map(_unless_none, terms.parts(found.guard or terms.FALSE, "or")))
        for place in sorted(assumed):
            odd.append(self._odd_blanks(place, found.folds[place], place in apart))
        guard = _with_nullable(terms.either(*odd), True)
        # A sum may overflow though no row is odd, and only a guarded operator can be planned again.
        is_guarded = guard is not terms.FALSE or "sum" in found.folds
        return replace(
            found,
            values=tuple(_with_nullable(value, True) for value in found.values),
            score=tuple(_with_nullable(term, True) for term in found.score),
            guard=guard if is_guarded else None,
        )

    def _with_few_assumptions(self) -> Translation:
        t, returned = self._read({}, self._present, ())
        used = set(postorder(*_terms_in(returned), *itertools.chain(*t.guards)))
        for place in self._places:
            value = self._pair(place)[0]
            if kind_of(value) in _CAN_BE_EMPTY and terms.negate(comparisons.truth(t, value)) in used:
                self._true.add(place)
        found = self._recognised()
        for assumption, place in itertools.product((self._true, self._present), self._places):
            if place in assumption and (assumption is self._true or place not in self._true):
                assumption.remove(place)
                try:
                    found = self._recognised()
                except Refusal:
                    assumption.add(place)
        return found

    def _recognised(self) -> Translation:
        t, returned = self._read({}, self._present, self._true)
        return recognition.recognised(t, returned, *self._arguments({}, self._present))

    def _odd_blanks(self, place: int, fold: Fold, is_apart: bool) -> Term:
        """Holds for the rows whose blank in this leaf the aggregate would get wrong."""
        column = self._columns[place][0]
        is_missing = terms.is_none(column)
        is_blank = (
            terms.negate(comparisons.truth(Interpreter(), column)) if place in self._true else is_missing
        )
        if fold != "sum":
            is_skipped = fold in ("min", "max") and is_apart and self._skips(place, None, fold)
            if is_skipped and self._gives(place, (None, None)) == [None]:
                return terms.both(is_blank, terms.negate(is_missing))
            return is_blank
        zero, odd = _zeros(column)[0], []
        if place in self._true:
            # A running total may be zero, whatever the rows are.
            if not (is_apart and self._skips(place, zero, fold)):
                raise Refusal("a sum that treats zero in a way of its own")
            if repr(self._gives(place, (zero, zero))) != repr([zero]):
                odd.append(terms.both(is_blank, terms.negate(is_missing)))
        return terms.either(*odd, terms.FALSE if is_apart and self._sums_past_none(place) else is_missing)

    def _sums_past_none(self, place: int) -> bool:
        column = self._columns[place][0]
        zeros = _zeros(column)
        blanks = [None, *zeros] if place in self._true else [None, zeros[0]]
        for pair in itertools.product(blanks, blanks):
            if None not in pair:
                continue
            # With no value to add, an exact sum sends its group to Python, and a sum of floats is NULL.
            if pair == (None, None):
                allowed = [None] if column.type == FLOAT64 else blanks + zeros
            else:
                allowed = zeros if place in self._true else zeros[:1]
            found = self._gives(place, pair)
            if repr(found) not in [repr([value]) for value in allowed]:
                return False
            if found != [None] and not self._skips(place, found[0], "sum"):
                return False
        return self._skips(place, None, "sum")

    def _skips(self, place: int, blank: Any, fold: Fold) -> bool:
        """Whether a blank beside any other value gives that value."""
        a, b = self._pair(place)
        for value, pair in ((a, (a, blank)), (b, (blank, b))):
            trial, same = Interpreter(), [value]
            if fold == "sum":
                sums = (sides for zero in _zeros(value) for sides in ((value, zero), (zero, value)))
                same += [arithmetic.binary(trial, "add", *sides) for sides in sums]
            found = self._gives(place, pair, {guard[-1] for guard in trial.guards})
            if not any(result is one for result in found for one in same):
                return False
        return True

    def _gives(self, place: int, pair: Pair, covered: Collection[Term] = ()) -> list[Any]:
        """The leaf's result for this pair. Nothing if the pair fails, or changes another leaf."""
        usual, expected = self._read({}, self._present, self._true)
        try:
            t, returned = self._read({place: pair}, self._present, self._true)
        except (Raises, Refusal):
            return []
        if any(guard not in usual.guards and not set(guard).intersection(covered) for guard in t.guards):
            return []
        if _outline(returned) != _outline(expected):
            return []
        ours, theirs = _leaves(returned), _leaves(expected)
        result, _ = ours.pop(place), theirs.pop(place)
        return [result] if all(a is b for a, b in zip(ours, theirs)) else []

    def _independent(self) -> set[int]:
        """The leaves that neither look at another one nor are looked at, so one blank at a time tells all."""
        try:
            t, returned = self._read({}, (), ())
        except Refusal:
            return set()
        if _outline(returned) != _outline(self._first):
            return set()
        place_of = {c: place for place in self._places for c in terms.columns_in(*self._columns[place])}
        groups = [{place_of[column] for column in terms.columns_in(*guard)} for guard in t.guards]
        for place, leaf in enumerate(_leaves(returned)):
            groups.append({place, *(place_of[column] for column in terms.columns_in(*_terms_in(leaf)))})
        return set(self._places).difference(*(group for group in groups if len(group) > 1))

    def _read(
        self, given: Mapping[int, Pair], present: Collection[int], true: Collection[int]
    ) -> tuple[Interpreter, Any]:
        t, (first, second) = Interpreter(), self._arguments(given, present)
        for place in true:
            t.narrow(terms.both(*(comparisons.truth(t, value) for value in self._pair(place))))
        assumed = t.path
        returned = t.apply(self._udf, first, second)
        t.guards = [tuple(part for part in guard if part not in assumed) for guard in t.guards]
        return t, returned

    def _arguments(self, given: Mapping[int, Pair], present: Collection[int]) -> Pair:
        pairs = [
            given.get(place) or (_never_none(pair) if place in present else pair)
            for place, pair in enumerate(self._columns)
        ]
        first, second = (_filled(self._first, iter(side)) for side in zip(*pairs))
        return first, second

    def _pair(self, place: int) -> Pair:
        return _never_none(self._columns[place]) if place in self._present else self._columns[place]


def _zeros(value: Term) -> list[Any]:
    """Those that leave a sum as it is, with the one of its own type first."""
    if kind_of(value) == "decimal":
        return [terms.rescaled(0, value.type.scale), Decimal(0), 0]
    return [0.0, 0] if value.type == FLOAT64 else [0]


def _unless_none(guard: Term) -> Term:
    """A guard that was made for values that are present says nothing about None."""
    present = sorted((c for c in terms.columns_in(guard) if not c.nullable), key=lambda column: column.value)
    return terms.both(*(terms.negate(terms.is_none(_with_nullable(c, True))) for c in present), guard)


def _never_none(pair: Pair) -> Pair:
    return _with_nullable(pair[0], False), _with_nullable(pair[1], False)


def _with_nullable(term: Term, nullable: bool) -> Term:
    if term.function == "cast" and term.args[0].function == "col":
        return terms.cast(_with_nullable(term.args[0], nullable), term.type)
    return terms.replace_columns(term, lambda c: terms.column_like(c, c.value, nullable=nullable))


def _leaves(value: Any) -> list[Any]:
    struct = structure(value)
    return (
        [leaf for item in struct.items for leaf in _leaves(item)] if isinstance(struct, Struct) else [value]
    )


def _outline(value: Any) -> Any:
    struct = structure(value)
    if not isinstance(struct, Struct):
        return None
    return struct.cls, [(key, _outline(item)) for key, item in struct.fields.items()]


def _filled(shape: Any, leaves: Iterator[Any]) -> Any:
    if not isinstance(shape, Struct):
        return next(leaves)
    return Struct(shape.cls, {key: _filled(item, leaves) for key, item in shape.fields.items()})


def _terms_in(value: Any) -> Sequence[Term]:
    if isinstance(value, Mixed):
        return [term for holds, option in value.options for term in (holds, *_terms_in(option))]
    if isinstance(value, Struct):
        return [term for item in value.items for term in _terms_in(item)]
    return [value] if isinstance(value, Term) else []
