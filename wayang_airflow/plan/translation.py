"""What a Python function computes, as terms over the leaves of its input."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from wayang_airflow.core.errors import PlatformError, WayangError
from wayang_airflow.expressions.nodes import Call, Expr, Lit, postorder
from wayang_airflow.types.arrays import array_of
from wayang_airflow.types.codec import exact_type, item_columns, python_values
from wayang_airflow.types.elements import Composite, ElementType, Scalar

#: A bound expression whose calls are all `in_domain`, so that it never fails. `translate.terms` makes them.
Term = Expr


def term_of(function: str, type: pa.DataType, *args: Term) -> Term:
    """For those who write a translation as SQL, and need nothing simplified."""
    return Call(function, args, type, in_domain=True)


@dataclass(frozen=True, eq=False)
class Explosion:
    """For `flat_map`: one element for each `item` of the list `items` that `keep` holds for."""

    items: Term
    item: Term
    keep: Term


#: "least" and "greatest" take the value from the row with that score; "first" and "last" from any one row.
Fold = Literal["sum", "min", "max", "all", "any", "first", "last", "least", "greatest"]


@dataclass(frozen=True, eq=False)
class Translation:
    #: What the function returns; for `flat_map`, the type of each element that it gives.
    type: ElementType
    #: One term for each leaf of `type`. For a reducer, what each row adds to the fold of that leaf.
    values: tuple[Term, ...]
    #: True for the rare rows on which `values` might differ from Python. None when nothing can trip.
    guard: Term | None = None
    explosion: Explosion | None = None
    folds: tuple[Fold, ...] = ()
    #: What a reducer's best row is chosen by, most significant first.
    score: tuple[Term, ...] = ()
    #: For a function of a group: the aggregates of its rows, which `values` read as "a0", "a1" and so on.
    aggregates: tuple[Term, ...] = ()
    #: For a filter: a bound condition that holds for every row which Python would keep or fail on.
    pruning_condition: Expr | None = None
    #: For a map, a group or a join key: the leaves that copy an input column on every row, odd ones too.
    copied: Mapping[str, Expr] = field(default_factory=dict)

    @functools.cached_property
    def python_calls(self) -> list[Term]:
        """The terms that Python computes for the engine."""
        return [
            term
            for term in postorder(*filter(None, [self.guard, *self.values]))
            if term.function == "python_call"
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        # Operators reach workers, which call the real function. Terms may be too deep to pickle.
        return Translation, (self.type, (), self.guard and Lit(False, pa.bool_()))


@dataclass(frozen=True, eq=False)
class Formula:
    """Stands where a filter's function does, but only an engine can compute it."""

    condition: Term

    def over(self, type: ElementType, place: str) -> Translation:
        columns = [term for term in postorder(self.condition) if term.function == "col"]
        if any(type.leaves.get(column.value) != Scalar(column.type) for column in columns):
            raise PlatformError(
                f"The input of {place} changed its type while the job ran. "
                "Set wayang.core.translate to false."
            )
        return Translation(Scalar(pa.bool_()), (self.condition,))


class GuardTripped(WayangError):
    """An engine met a row on which a translation might differ from Python. The job recovers from it."""

    #: Whether an engine saw such a misfit coming, though the job has yet to set the odd rows apart.
    foresees_misfit = False
    is_misfit = False

    def __init__(self, operator_id: int, is_misfit: bool = True) -> None:
        super().__init__(operator_id, is_misfit)
        #: Whether Python has judged the row already, and gave what the translation's type cannot hold.
        self.is_misfit = is_misfit
        self.operator_id = operator_id


class TranslationFailed(GuardTripped):
    """An engine failed on a query that holds translations, for no reason that the data gives."""

    def __init__(self, reason: str) -> None:
        WayangError.__init__(self, reason)


def fits(elements: Sequence[Any], type: ElementType) -> bool:
    """Whether columns of this type give back these elements unchanged.

    On a row that trips its guard, a function may return something else than its translation's type.
    """
    return not elements or _fits(elements, exact_type(elements), type)


def _fits(values: Sequence[Any], found: ElementType, expected: ElementType) -> bool:
    if isinstance(expected, Composite):
        if not isinstance(found, Composite) or (found.cls, found.names) != (expected.cls, expected.names):
            return False
        return all(map(_fits, item_columns(values, found.names, found.cls), found.items, expected.items))
    if not isinstance(expected, Scalar) or found in (expected, Scalar(pa.null())):
        return True
    arrow = expected.arrow
    if isinstance(found, Scalar) and pa.types.is_decimal(found.arrow) and pa.types.is_decimal(arrow):
        digits = arrow.precision - arrow.scale
        return found.arrow.scale == arrow.scale and all(not v or v.adjusted() < digits for v in values)
    try:  # what the column gives back must print the same, which tells 1 from 1.0 and from True
        return repr(python_values(array_of(values, arrow))) == repr(list(values))
    except (pa.ArrowException, ArithmeticError, TypeError, ValueError):
        return False
