"""How a query hands a row that trips a guard to the real function, and takes its answer, without stopping.

`ASK(number, columns...)` gives a ticket above 0, or NULL when Python has no answer that the query can use.
A filter's ticket is 1 for no and 2 for yes. Otherwise `answer_function(type)(number, ticket, leaf)` gives
each leaf of the result. For a `flat_map` those are no items, and the list of its elements' own tickets.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, field

import pyarrow as pa

from wayang_airflow.expressions.nodes import columns_of, postorder
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.operators import Operator
from wayang_airflow.plan.translation import Term
from wayang_airflow.types.elements import Composite, ElementType

ASK = "wayang_ask"
NO, YES = 1, 2
TICKETS = pa.list_(pa.int64())

# The engine must make every column that Python would be given, for every row.
_MOST_IDLE_COLUMNS = 16
_numbers = itertools.count()


@dataclass(frozen=True, eq=False)
class PythonCallback:
    op: Operator
    udf: Udf
    #: What the function is given, and the type of each element that it is to give back.
    given: ElementType
    result: ElementType
    #: The leaves that a row's ticket stands for.
    answers: tuple[pa.DataType, ...]
    number: int = field(default_factory=_numbers.__next__)

    def ticket(self, type: ElementType) -> str:
        """SQL over the columns of a relation of this type."""
        columns = (f"c{index}" for index, name in enumerate(type.leaves) if name in self.given.leaves)
        return f"{ASK}({self.number}, {', '.join(columns)})"

    def answer(self, ticket: str, leaf: int, type_name: str) -> str:
        return f"{answer_function(type_name)}({self.number}, {ticket}, {leaf})"


def callback_for(op: Operator, udf: Udf, type: ElementType) -> PythonCallback | None:
    """None where it would slow the query more than a rare second run does."""
    translation = udf.translation
    assert translation is not None
    assert translation.guard is not None
    if udf.reads is not None and isinstance(type, Composite):
        type = type.select(name for name in type.names if name in udf.reads)
    computed, answers = [translation.guard, *translation.values], tuple(translation.type.schema.types)
    if translation.explosion is not None:
        if _only_finds_none(translation.guard):  # Python will raise, so the second list is not worth its cost
            return None
        computed.append(translation.explosion.items)
        answers = (translation.explosion.items.type, TICKETS)
    if not type.leaves or len(type.leaves.keys() - columns_of(*computed)) > _MOST_IDLE_COLUMNS:
        return None
    return PythonCallback(op, udf, type, translation.type, answers)


def _only_finds_none(guard: Term) -> bool:
    return all(term.function in ("col", "cast", "is_null", "or") for term in postorder(guard))


@functools.cache
def answer_function(type_name: str) -> str:
    return f"wayang_answer_{next(_numbers)}"
