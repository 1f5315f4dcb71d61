import pyarrow as pa
import pytest

from wayang_airflow import DataError, PlanBuilder, PlanError, Record, col
from wayang_airflow.api.context import session_of
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.intervals import Interval
from wayang_airflow.execution.explain.report import Report
from wayang_airflow.execution.run.runner import Runner
from wayang_airflow.extend import OpenSource, Scan, Source, Split, records_of
from wayang_airflow.plan import operators as ops
from wayang_airflow.plan.sources import WrongGuess

ROWS = [Record(k=1, v=5), Record(k=2, v=-1)]


class Guessing(Source, OpenSource, Split):
    """Takes its column for numbers, until a second look shows text."""

    kind, target = "read_guessing", "guessing"

    def __init__(self):
        self.opened = 0

    def open(self, env):
        self.opened += 1
        self.is_guess = env.may_guess
        self.table = pa.table({"v": [1, 2] if self.is_guess else ["1", "2", "x"]})
        self.type = records_of(self.table.schema)
        if self.is_guess:
            env.warn("A warning that came from the guess.")
        return self

    def scan(self, columns, conditions):
        return Scan(self.type, [self], Interval.of_exactly(len(self.table)))

    def read(self):
        return iter(self.table.to_batches())

    def confirm(self, read=None):
        if self.is_guess:
            raise WrongGuess("v holds text.")


def test_a_wrong_guess_starts_the_job_over_and_leaves_no_trace(tmp_path):
    plan, source = PlanBuilder(), Guessing()
    assert plan.read(source).write_parquet(f"{tmp_path}/out/")["rows"] == 3
    assert source.opened == 2
    assert plan.explanations[-1].to_dict()["warnings"] == []
    assert sorted(row.v for row in plan.read_parquet(f"{tmp_path}/out/").collect()) == ["1", "2", "x"]


def test_no_function_sees_a_wrong_guess():
    seen = []
    PlanBuilder().read(Guessing()).map(lambda row: seen.append(row.v)).collect()
    assert seen == ["1", "2", "x"]


def test_an_error_that_comes_from_a_wrong_guess_is_not_the_jobs():
    lengths = PlanBuilder().read(Guessing()).select(n=col("v").str.len_chars())
    assert lengths.explain().to_dict()["error"] is None
    assert lengths.collect() == [Record(n=1)] * 3


def test_further_plans_share_the_sources_of_the_main_one():
    def rows(op, data, executor):
        return [element for batch in executor.elements(data) for element in batch]

    plan, source = PlanBuilder(), Guessing()
    env = JobEnvironment(may_guess=False)
    report = Report(env)
    runner = Runner(env, session_of(plan._context), report, [ops.Collect(plan.read(source)._op)], True)
    counting = ops.Collect(ops.Count(runner.roots[0].source))
    assert runner.run_further([counting], rows) == [[3]]
    outcome = runner.run(runner.plan(), rows)
    assert outcome.results == [[Record(v="1"), Record(v="2"), Record(v="x")]]
    assert outcome.measured.rows[1] == 3
    assert runner.run_further([counting], rows) == [[3]]
    assert source.opened == 1
    env.job_resources.close()


@pytest.mark.parametrize(
    "declare",
    [
        lambda data: data.check("positive", col("v") > 0),
        lambda data: data.check("positive", lambda row: row.v > 0).with_name("Signs").select("k"),
        lambda data: data.agg(least=col("v").min()).check("positive", col("least") > 0),
    ],
)
def test_a_check_that_no_sink_reads_stops_a_write_of_its_data(tmp_path, declare):
    data = PlanBuilder().load_collection(ROWS)
    declare(data)
    with pytest.raises(DataError, match='check "positive"'):
        data.with_name("Rows").select("k").write_parquet(f"{tmp_path}/out/")
    assert not list(tmp_path.rglob("*.parquet"))
    # The caller has been told, and may now write the rows elsewhere.
    assert data.write_parquet(f"{tmp_path}/rejected/")["rows"] == 2


def test_such_a_check_runs_once_and_only_with_its_own_data(tmp_path):
    plan = PlanBuilder()
    data, unrun = plan.load_collection(ROWS), session_of(plan._context).unrun_checks
    data.check("keyed", col("k") > 0)
    plan.load_collection(ROWS).write_parquet(f"{tmp_path}/other/")
    data.collect()
    with pytest.raises(PlanError, match=r'"keyed" \(check.* at .*test_scheduling.py:\d+\) never ran'):
        unrun.require_none()
    assert data.write_parquet(f"{tmp_path}/a/")["rows"] == data.write_parquet(f"{tmp_path}/b/")["rows"] == 2
    assert [len(each.to_dict()["checks"]) for each in plan.explanations] == [0, 0, 1, 0]
    unrun.require_none()


def test_a_check_left_aside_in_a_loops_body_is_refused(tmp_path):
    def body(data):
        data.check("positive", col("v") > 0)
        return data.filter(col("k") > 0)

    with pytest.raises(PlanError, match=r"positive.*inside a loop's body"):
        PlanBuilder().load_collection(ROWS).repeat(2, body).write_parquet(f"{tmp_path}/out/")
