"""A number whose default is of another type, as in `x / k if k else 0` or `price or 0`."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from wayang_airflow.expressions.values import FLOAT64
from wayang_airflow.plan.translation import Term
from wayang_airflow.translate import terms
from wayang_airflow.translate.library import floats
from wayang_airflow.translate.trace import Trace
from wayang_airflow.translate.values import Mixed, kind_of, merge_all


def in_one_type(t: Trace, value: Mixed, is_key: bool) -> Any:
    """A key is only compared, so an equal number will do. In a result, the default makes its row odd."""
    options = [(c, v.value if isinstance(v, Term) and v.function == "lit" else v) for c, v in value.options]
    columns = [one for _, one in options if isinstance(one, Term)]
    if len(columns) != 1 or kind_of(columns[0]) not in ("float", "decimal"):
        return value
    [column] = columns
    alike = [(c, v if v is column or v is None else _equal_to(v, column)) for c, v in options]
    if any(new is None and old is not None for (_, old), (_, new) in zip(options, alike)):
        return value
    if not is_key:
        t.guard(terms.either(*(c for c, v in options if v is not column and v is not None)))
    return merge_all(sorted(alike, key=lambda option: option[1] is None))


def _equal_to(number: Any, column: Term) -> Any:
    """The constant in the column's type. None if that has no such number."""
    if column.type == FLOAT64:
        return float(number) if type(number) is int and abs(number) <= floats.EXACT else None
    if type(number) not in (int, Decimal) or terms.literal_type(number) is None:
        return None
    found = terms.rescaled(number, column.type.scale)
    return found if found == number and terms.literal_type(found) else None
