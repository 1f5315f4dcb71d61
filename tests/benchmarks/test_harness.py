import sys

import pytest

from benchmarks import harness
from benchmarks.harness import BenchmarkError, Contender, Result
from tests.support.processes import wait_until


def python(code):
    return [sys.executable, "-S", "-c", code]


def test_contenders_take_turns_and_a_slow_one_runs_less():
    turns = []
    contenders = [
        Contender("a", python("print([1.0])"), prepare=lambda: turns.append("a")),
        Contender("b", python("print('noise'); print([1])"), repeats=1, prepare=lambda: turns.append("b")),
    ]
    assert harness.race(contenders, 3)["a"].answers == [[1.0]] * 3
    assert turns == ["a", "b", "a", "a"]


@pytest.mark.parametrize(
    ("code", "message"), [("print(2)", "b answered 2, but a answered 1"), ("1 / 0", "ZeroDivisionError")]
)
def test_a_wrong_or_failing_contender_stops_the_race(code, message):
    with pytest.raises(BenchmarkError, match=message):
        harness.race([Contender("a", python("print(1)")), Contender("b", python(code))], 1)


def test_peak_memory_counts_child_processes():
    child = python("import time; held = b'x' * 100_000_000; time.sleep(0.5)")
    parent = python(f"import subprocess; subprocess.run({child!r}); print(1)")

    def peak():
        return harness.race([Contender("a", parent)], 1, memory=True)["a"].peak_bytes

    # Memory is sampled, and a busy machine may take no sample while the child lives.
    wait_until(lambda: peak() > 100_000_000, "a sample that holds the child")


def test_a_table_replaces_only_the_previous_one(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Above\n\n<!-- x: start -->\nstale\n<!-- x: end -->\n\nBelow\n")
    text = harness.comparison({"Q": {"ours": Result([1, 2, 9]), "peer": Result([6])}}, "ours")
    harness.publish("x", text, page=page)
    written = page.read_text()
    assert "| Q | 2.00 s | 6.00 s (3.00×) |" in written and "stale" not in written
    assert written.startswith("Above\n") and written.endswith("<!-- x: end -->\n\nBelow\n")
