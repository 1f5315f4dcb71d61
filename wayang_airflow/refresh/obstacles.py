"""What stands in the way of less than a full refresh."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.operators import Operator
from wayang_airflow.refresh.fingerprint import uses_clock_or_chance

_DECLARE = 'If it depends only on its element and its code, follow it with .with_deterministic(version="1").'


class Obstacle(Exception):
    """`reason` completes "The refresh is full because"."""

    def __init__(self, reason: str, op: Operator | None = None, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.op, self.remedy = reason, op, remedy


def sources_of_chance(order: Sequence[Operator]) -> Iterator[Obstacle]:
    """Whatever may give a typed plan other rows, though its sources are the same."""
    for op in order:
        if op.hints.deterministic is not None:
            continue
        for udf in op.udfs.values():
            if udf.translation is None:
                yield Obstacle(f"the function of {op.place} stays Python ({udf.note})", op, _DECLARE)
            # Python is called for the rows that trip a guard, and may take a branch that was not translated.
            elif udf.translation.guard is not None and uses_clock_or_chance(udf.function):
                yield Obstacle(
                    f"the function of {op.place} may use the clock, chance or the environment", op, _DECLARE
                )
        if isinstance(op, ops.Custom) or (isinstance(op, ops.Loop) and op.is_done is not None):
            yield Obstacle(f"{op.place} runs code of its own", op)
        if isinstance(op, ops.Sample) and op.seed is None:
            yield Obstacle(f"{op.place} draws by chance", op, "Give it a seed.")
        if isinstance(op, ops.Query):
            from wayang_airflow.sql.query.flow import is_volatile

            if is_volatile(op):
                remedy = "Pass the day or the value as a parameter."
                yield Obstacle(f"{op.place} uses the clock or chance", op, remedy)
