"""Values that follow from one column so simply that a condition on them is one on that column."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from wayang_airflow.expressions.nodes import Col, Expr


class Origin(NamedTuple):
    column: str
    #: Whether the value is the date of that column's timestamp, and not a copy.
    is_day: bool = False

    def fits(self, given: pa.DataType, result: pa.DataType) -> bool:
        """Whether a column of `given` keeps its values, or their days, as `result`."""
        if self.is_day:
            return given in (pa.timestamp("us"), pa.timestamp("us", "UTC")) and types.is_date32(result)
        return given == result or (types.is_integer(given) and types.is_integer(result))

    def through(self, earlier: Origin) -> Origin:
        return Origin(earlier.column, self.is_day or earlier.is_day)


def origin_of(expr: Expr) -> Origin | None:
    """Of a bound expression."""
    if isinstance(expr, Col):
        return Origin(expr.name)
    if expr.function not in ("cast", "date_of") or not isinstance(inner := expr.args[0], Col):
        return None
    choices = Origin(inner.name), Origin(inner.name, is_day=True)
    return next((origin for origin in choices if origin.fits(inner.type, expr.type)), None)
