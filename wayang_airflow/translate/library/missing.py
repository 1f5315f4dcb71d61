"""The tests for a missing value in pandas and NumPy, of one plain value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import floats, python_calls
from wayang_airflow.translate.library.comparisons import is_none
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import MOMENTS, NUMBERS, NumpyBool, kind_of


def _is_missing(t: Trace, value: Any, /) -> Term:
    if value is None:
        return terms.TRUE
    if kind_of(value) not in (*NUMBERS, *MOMENTS, "str"):
        raise Refusal(f"isna() of a {kind_of(value)}")
    return terms.either(is_none(value), terms.is_nan(terms.lit(value)))


def _of_a_float(test: Callable[[Term], Term]) -> Callable[..., NumpyBool]:
    def apply(t: Trace, value: Any, /) -> NumpyBool:
        if kind_of(t.present(value)) not in ("int", "float"):
            raise Refusal(f"a NumPy test of a {kind_of(value)}")
        return NumpyBool(test(floats.real(t, terms.lit(value))))

    return apply


_HANDLERS: dict[str | None, Callable[..., Any]] = {
    "pandas.isna": _is_missing,
    "pandas.notna": lambda t, value, /: terms.negate(_is_missing(t, value)),
    "numpy.isnan": _of_a_float(terms.is_nan),
    "numpy.isfinite": _of_a_float(floats.is_finite),
}


def handler(function: Any) -> Callable[..., Any] | None:
    """Found by name, since neither library is imported here. `isnull` is `isna`."""
    return _HANDLERS.get(python_calls.listed({"pandas": "isna notna", "numpy": "isnan isfinite"}, function))
