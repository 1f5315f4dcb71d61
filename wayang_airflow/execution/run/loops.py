"""Runs a loop: its body is a plan of its own in each round, over data that the last round kept."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING

from wayang_airflow.core.properties import job
from wayang_airflow.execution.run.executors import check_limit
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.graph import replaced
from wayang_airflow.plan.operators import Held, Loop
from wayang_airflow.platforms.rows.calls import Function

if TYPE_CHECKING:
    from wayang_airflow.execution.run.stages import Stages


def run_loop(loop: Loop, stages: Stages) -> Held:
    """All that the body reads from outside the loop is held already."""
    head, *results = loop.sources
    what = f"The number of rounds of {loop.place}"
    if loop.is_done is None:
        check_limit(loop.rounds, job.LOOP_ROUNDS, stages.env, what)
    current = stages.hold(head.inputs[0])
    for number in count():
        check_limit(number + 1, job.LOOP_ROUNDS, stages.env, what)
        stages.env.cancellation.check()
        stages.report.passed_on(head, current)
        body = replaced(results, {head: current.but(id=head.id, invariant=False)})
        current, *convergence = stages.in_round(number, loop.rounds).hold_all(body)
        stages.report.round_ends(loop, number + 1)
        if _is_done(loop, convergence[0], stages) if convergence else number + 1 == loop.rounds:
            break
    return current


def _is_done(loop: Loop, convergence: Held, stages: Stages) -> bool:
    elements = stages.executors.list_of(
        convergence, job.COLLECT_ROWS, f"The convergence data of {loop.place}"
    )
    function = Function(Udf(loop.is_done), loop.place, loop.id)
    with function.blame():
        return bool(function.open()(list(elements)))
