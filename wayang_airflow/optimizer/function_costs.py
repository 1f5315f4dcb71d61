"""What a translated function takes for each row, from what it computes."""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, postorder
from wayang_airflow.plan.operators import Operator
from wayang_airflow.plan.translation import Term

# Measured in DuckDB, on texts of about a hundred bytes.
_NS_BY_FUNCTION = {
    "python_call": 0,
    **dict.fromkeys(("json_fits", "json_parsed", "regex_groups", "regex_split", "regex_replace_all"), 450),
    **dict.fromkeys(("regex_captures", "regex_group", "md5", "sha1", "sha256"), 250),
    **dict.fromkeys(("regex_contains", "min_by", "max_by"), 80),
}
_NS_PER_LIST, _NS_PER_TEXT, _NS_PER_NUMBER = 100, 20, 1
# With handing over its arguments and its result.
_NS_PER_PYTHON_CALL = 600


class FunctionWork(NamedTuple):
    """In nanoseconds for each input row."""

    engine: float
    #: The calls that are left to Python, which takes them one at a time.
    python: float


def function_work(op: Operator) -> FunctionWork:
    roots: list[Term | None] = []
    for found in (udf.translation for udf in op.udfs.values() if udf.translation):
        roots += [found.guard, *found.values, *found.score, *found.aggregates]
        roots += [found.explosion.items, found.explosion.keep] if found.explosion else []
    calls = (term for term in postorder(*filter(None, roots)) if isinstance(term, Call))
    return FunctionWork(sum(map(_nanoseconds, calls)), _NS_PER_PYTHON_CALL * len(op.python_calls))


def _nanoseconds(call: Term) -> float:
    if call.function in _NS_BY_FUNCTION:
        return _NS_BY_FUNCTION[call.function]
    if call.function in ("struct_field", "case"):
        return _NS_PER_NUMBER
    if pa.types.is_list(call.type):
        return _NS_PER_LIST
    return _NS_PER_TEXT if call.type == pa.string() else _NS_PER_NUMBER
