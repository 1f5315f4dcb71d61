"""Keeps a job that runs well locally from going wrong on the day that another platform looks faster."""

from __future__ import annotations

from typing import Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.optimizer.candidates import Candidates
from wayang_airflow.optimizer.costs import runs_in_python
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.plan.operators import Operator
from wayang_airflow.platforms.base import platform_of


def keep_unportable_local(plan: PlanImplementation, candidates: Candidates) -> bool:
    """Bar the functions that `plan` sends away but that cannot travel. True if there were any."""
    barred, is_here = False, plan.costs.prices.is_in_process
    for op, engine in plan.engines.items():
        platform = platform_of(engine.channel)
        if is_here(engine.channel) or not runs_in_python(op, engine):
            continue
        could_stay = any(is_here(other.channel) for other in candidates.of(op))
        if could_stay and not _pickles([udf.function for udf in op.udfs.values()]):
            barred |= candidates.bar(op, platform, "its function holds something that cannot be pickled")
        elif memory := _deciding_memory(op):
            if not candidates.bar(op, platform, f"its answers depend on {memory}"):
                raise PlanError(
                    f"The answers of {op.place} depend on {memory}, and each process on {platform} would "
                    "have its own. Allow the local platform for it, or compute the answer from the element "
                    "alone, as a keyed hash does."
                )
            barred = True
    return barred


def _deciding_memory(op: Operator) -> str | None:
    from wayang_airflow.translate.analysis.memory import deciding_memory

    untranslated = (udf.function for udf in op.udfs.values() if udf.translation is None)
    return next(filter(None, map(deciding_memory, untranslated)), None)


def _pickles(value: Any) -> bool:
    import cloudpickle

    try:
        cloudpickle.dumps(value)
    except Exception:  # any object's own __reduce__ may raise anything
        return False
    return True
