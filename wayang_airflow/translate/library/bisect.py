"""The `bisect` module, on lists of a fixed length."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from typing import Any

from wayang_airflow.translate.library import comparisons, sequences
from wayang_airflow.translate.refusal import Refusal
from wayang_airflow.translate.terms import negate
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import kind_of


def _bisect(is_left: bool) -> Callable[..., Any]:
    def apply(t: Trace, /, a: Any, x: Any) -> Any:
        if kind_of(a) not in ("list", "tuple"):
            raise Refusal(f"bisecting a {kind_of(a)}")
        items = sequences.fixed(t, a, "bisecting")

        # Python's own steps, so that NaN and a list out of order give what they give there.
        def between(low: int, high: int) -> Any:
            if low == high:
                return low
            middle = (low + high) // 2
            if is_left:
                is_before = negate(comparisons.precedes(t, items[middle], x))
            else:
                is_before = comparisons.precedes(t, x, items[middle])
            return t.branch(
                (is_before, lambda: between(low, middle)),
                (negate(is_before), lambda: between(middle + 1, high)),
            )

        return between(0, len(items))

    return apply


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    bisect.bisect_left: _bisect(True),
    bisect.bisect_right: _bisect(False),
}
