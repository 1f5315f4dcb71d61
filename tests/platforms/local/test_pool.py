import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import psutil
import pytest

from tests.support.processes import is_alive, wait_until
from wayang_airflow import CapacityError, ExtendedFunction, FunctionError


@pytest.fixture
def plan(make_plan, sending_a_row_takes):
    children = set(psutil.Process().children())
    yield make_plan(properties={"wayang.local.threads": 2})
    assert set(psutil.Process().children()) <= children


@dataclass
class Result:
    n: int
    pid: int


def slowly(n):
    time.sleep(0.005)
    return Result(n, os.getpid())


def test_a_slow_function_moves_to_other_processes_and_runs_once_a_row(plan, tmp_path):
    def logged(n):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(f"{n}\n")
        return slowly(n)

    kept = plan.load_collection(range(120)).sort(lambda n: -n).map(logged).filter(lambda r: r.n % 2)
    results = kept.collect()
    assert [result.n for result in results] == list(range(119, 0, -2))
    assert {type(result) for result in results} == {Result}
    assert len({result.pid for result in results} - {os.getpid()}) == 2
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(120))
    rows = {op["kind"]: op["actual_rows"] for op in plan.explanations[-1].to_dict()["operators"]}
    assert (rows["map"], rows["filter"]) == (120, 60)


def test_a_function_that_is_quicker_than_sending_its_rows_stays_here(plan, sending_a_row_takes):
    sending_a_row_takes(60)
    rows = plan.load_collection(range(50_000)).map(lambda n: Result(n, os.getpid())).collect()
    assert {result.pid for result in rows} == {os.getpid()}


def test_a_function_that_changes_what_it_captured_stays_here(plan):
    seen = []
    note = seen.append  # so that the source does not show it
    plan.load_collection(range(60)).map(lambda n: note(slowly(n).n)).collect()
    assert seen == list(range(60))
    assert "changes a value outside itself" in plan.explanations[-1].to_dict()["warnings"][0]


def test_each_process_opens_the_function_with_its_broadcast(plan):
    class Shift(ExtendedFunction):
        def open(self, ctx):
            self.lock, [self.by] = threading.Lock(), ctx.get_broadcast("by")

        def apply(self, n):
            return slowly(n + self.by)

    shifted = plan.load_collection(range(60)).map(Shift()).with_broadcast(plan.load_collection([7]), "by")
    results = shifted.collect()
    assert [result.n for result in results] == list(range(7, 67))
    assert results[-1].pid != os.getpid()


def test_what_cannot_be_pickled_stays_here_with_a_warning(plan):
    lock = threading.Lock()
    results = plan.load_collection(range(40)).map(lambda n: lock.locked() or slowly(n)).collect()
    assert {result.pid for result in results} == {os.getpid()}
    assert "only one core" in plan.explanations[-1].to_dict()["warnings"][0]


def test_a_failure_elsewhere_names_its_line_and_keeps_its_cause(plan):
    with pytest.raises(FunctionError, match=r"map at .*test_pool.py.*ZeroDivisionError") as failure:
        plan.load_collection(range(60)).map(lambda n: 1 / (slowly(n).n - 59)).collect()
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


def test_a_killed_process_fails_the_job(plan):
    ours = os.getpid()

    def fatal(n):
        return slowly(n) if os.getpid() == ours else os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(CapacityError, match="was killed"):
        plan.load_collection(range(60)).map(fatal).collect()


SCRIPT = """
import os, time
from wayang_airflow import PlanBuilder, WayangContext

print("started", flush=True)
PARENT = os.getpid()

def slow(n):
    if os.getpid() != PARENT:
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(600)
    time.sleep(0.02)

context = WayangContext({"wayang.local.threads": 2, "wayang.core.platforms": "local"})
PlanBuilder(context).load_collection(range(1000)).map(slow).collect()
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_death_ends_the_pool(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "job.py"], stdout=subprocess.PIPE, text=True) as script:
        started, *pids = (script.stdout.readline().strip() for _ in range(3))
        workers = [psutil.Process(int(pid)) for pid in pids]
        script.kill()
    assert started == "started"
    wait_until(lambda: not any(map(is_alive, workers)), "the pool to end")


def test_a_change_that_comes_late_keeps_the_function_here(plan):
    seen = set()

    def is_first(n):
        time.sleep(0.001)
        return n < 200 or not (n % 10 in seen or seen.add(n % 10))

    assert len(plan.load_collection(range(300)).filter(is_first).collect()) == 210 and len(seen) == 10
    assert 'It changes "seen" at' in plan.explanations[-1].to_dict()["warnings"][0]
