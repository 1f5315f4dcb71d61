"""Runs a loop: its body is a plan of its own in each round, over data that the last round kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.properties import job
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.run.executors import Executors, check_limit
from wayang_airflow.plan.functions import Udf
from wayang_airflow.plan.graph import replaced
from wayang_airflow.plan.operators import Held, Loop, Operator
from wayang_airflow.platforms.rows.calls import UserFunction

#: Computes and keeps the results of a loop's body, in the round of this number.
RunRound = Callable[[Sequence[Operator], int], list[Held]]


def run_loop(
    loop: Loop, run_round: RunRound, env: JobEnvironment, executors: Executors, report: Report
) -> Held:
    """All that the body reads from outside the loop is held already."""
    head, *results = loop.sources
    what = f"The number of rounds of {loop.place}"
    if loop.is_done is None:
        check_limit(loop.rounds, job.LOOP_ROUNDS, env, what)
    [current] = head.inputs
    assert isinstance(current, Held)
    for number in count():
        check_limit(number + 1, job.LOOP_ROUNDS, env, what)
        env.cancellation.check()
        report.passed_on(head, current)
        body = replaced(results, {head: current.but(id=head.id, invariant=False)})
        current, *convergence = run_round(body, number)
        report.round_ends(loop, number + 1)
        if _is_done(loop, convergence[0], executors) if convergence else number + 1 == loop.rounds:
            break
    return current


def _is_done(loop: Loop, convergence: Held, executors: Executors) -> bool:
    elements = executors.list_of(convergence, job.COLLECT_ROWS, f"The convergence data of {loop.place}")
    function = UserFunction(Udf(loop.is_done), loop.place, loop.id)
    with function.blame():
        return bool(function.open()(list(elements)))
