import json
import math
import os
from pathlib import Path

import pyarrow as pa
import pytest

from wayang_airflow import (
    Configuration,
    ConfigurationError,
    EstimatableCost,
    FunctionError,
    PlanBuilder,
    PlanError,
    ProbabilisticDoubleInterval,
    TableSource,
    WayangContext,
    col,
)
from wayang_airflow.cli import main

SAMPLE = Path(__file__).parent / "samples" / "calibration-v1.json"
TABLE = pa.table({"n": pa.array(range(1_000_000))})


def explained(properties=None, model=None, build=lambda data: data.sort("n").limit(5)):
    plan = PlanBuilder(WayangContext(Configuration(properties).set_cost_model(model)))
    return build(plan.load_collection(TABLE)).explain().to_dict()


def milliseconds(platform, **properties):
    return explained({"wayang.core.platforms": platform, **properties})["estimated_ms"]


def test_local_costs_follow_cores_and_memory():
    one, four = (milliseconds("local", **{"wayang.local.threads": threads}) for threads in (1, 4))
    assert one > 2 * four
    assert milliseconds("local", **{"wayang.local.threads": 1, "wayang.local.memory": "1MB"}) > one + 40


def test_spark_costs_follow_the_cluster_and_the_network():
    def on_cluster(cores, speed):
        cluster = {"spark.master": "spark://cluster.invalid:7077", "spark.cores.max": cores}
        return milliseconds("spark", **cluster, **{"wayang.core.network-speed": speed})

    # Not a local master: a local session that is already running would serve, with its own cores.
    seven = {"spark.master": "spark://cluster.invalid:7077", "spark.cores.max": 7}
    assert explained(seven)["platform_details"] == {"spark": {"cores": 7}}
    assert on_cluster(64, "1GB") < on_cluster(2, "1GB")
    assert on_cluster(2, "1MB") - on_cluster(2, "1GB") == pytest.approx(8000, rel=0.01)


def test_the_stored_calibration_opens_and_scales_the_formulas(tmp_path):
    (tmp_path / "ones.json").write_text('{"version": 1, "factors": {"local.arrow * work": 1}}')
    plain, scaled = (
        milliseconds("local", **{"wayang.core.calibration.url": url, "wayang.core.channels": "local.arrow"})
        for url in (tmp_path / "ones.json", SAMPLE)
    )
    assert 1.5 * plain < scaled <= 3 * plain


def test_a_damaged_calibration_is_an_error_if_named_and_else_a_warning():
    own = Path(os.environ["WAYANG_HOME"], "calibration.json")
    own.parent.mkdir(parents=True)
    own.write_text('{"version": 1, "factors": {"local.arrow * work": 0}}')
    assert "is damaged" in explained()["warnings"][0]
    for url, message in ((own, "is damaged"), (own.with_name("none"), "no such file")):
        with pytest.raises(ConfigurationError, match=message):
            explained({"wayang.core.calibration.url": url})


@pytest.mark.slow
def test_calibrate_writes_factors_that_jobs_then_use(capsys):
    before = milliseconds("local")
    assert main(["calibrate", "--platforms", "local", "--scale", "0.02"]) == 0
    stored = json.loads(Path(os.environ["WAYANG_HOME"], "calibration.json").read_text())
    assert {"local.arrow sort work", "local.rows functions calls", "storage CSV parse"} <= {
        *stored["factors"]
    }
    assert "typically off by" in capsys.readouterr().out and milliseconds("local") != before


@pytest.mark.parametrize("options", [["--scale", "0"], ["--scale", "nan"], ["--platforms", "flink"]])
def test_calibrate_refuses_unfit_options(options, capsys):
    assert main(["calibrate", *options]) == 1 and options[1] in capsys.readouterr().err


class PreferSpark(EstimatableCost):
    def __init__(self):
        self.seen = {}

    def get_estimate(self, plan, is_overhead_included):
        self.seen["+".join(plan.platforms)] = plan
        return ProbabilisticDoubleInterval.of_exactly(7 if plan.platforms == ["spark"] else 1000)


def test_a_users_model_decides():
    explanation = explained(model=PreferSpark())
    assert [explanation[key] for key in ("platforms", "cost_model", "estimated_ms")] == [
        ["spark"],
        "PreferSpark",
        7,
    ]


def test_the_parallel_estimate_is_the_longest_path():
    model, formulas = PreferSpark(), EstimatableCost()
    explained(model=model, build=lambda data: data.sort("n").limit(5).union(data.sort("n").limit(5)))
    plan = model.seen["spark"]
    [_, sort, limit, *_, union, collect] = plan.operators
    path = sum(op.estimated_ms for op in (plan.operators[0], sort, limit, union, collect))
    assert formulas.get_squashed_parallel_estimate(plan, False) == pytest.approx(path)
    assert path < formulas.get_squashed_estimate(plan, False) < formulas.get_squashed_estimate(plan, True)
    intervals, numbers = formulas.get_parallel_operator_junction_all_cost_estimate(plan, collect)
    assert sum(numbers) == pytest.approx(path) and len(intervals) == 2
    fresh = model.get_factory().make_cost()
    assert fresh is not model and fresh.get_squashed_estimate(plan, True) == 7


def test_a_users_model_gives_its_own_reasons_and_may_rule_a_plan_out():
    class Never(EstimatableCost):
        def get_estimate(self, plan, is_overhead_included):
            return ProbabilisticDoubleInterval.of_exactly(math.inf if "spark" in plan.platforms else 10)

    explanation = explained(model=Never())
    assert explanation["alternatives"] == [
        {"platforms": ["spark"], "estimated_ms": None, "why_not": "the cost model Never ranks it lower"}
    ]
    json.dumps(explanation, allow_nan=False)


def test_the_path_to_an_operator_is_costed_by_the_model():
    model = PreferSpark()
    explained(model=model)
    plan = model.seen["spark"]
    for operator in (plan.operators[-1], plan.operators[-1].id):
        assert sum(
            model.get_parallel_operator_junction_all_cost_estimate(plan, operator)[1]
        ) == pytest.approx(7)
    with pytest.raises(PlanError, match="not in this plan"):
        model.get_parallel_operator_junction_all_cost_estimate(plan, 99)


def test_a_load_key_names_a_platform_and_only_its_own_operator():
    dear = {"cpu": "0", "overhead": "5000"}
    with pytest.raises(ConfigurationError, match=r'wayang.lcoal.map.load.*Did you mean "local"'):
        explained({"wayang.lcoal.map.load": dear})
    settings = {
        "wayang.core.platforms": "local",
        "wayang.local.reduce-by-key.load": dear,
        "wayang.spark.map.load": dear,
    }
    whole = explained(settings, build=lambda data: data.limit(2).reduce(max))
    keyed = explained(settings, build=lambda data: data.limit(2).reduce_by_key("n", max))
    assert whole["estimated_ms"] < 5000 <= keyed["estimated_ms"]


def test_a_faulty_model_is_a_clear_error():
    def model(**methods):
        return type("Mine", (EstimatableCost,), methods)()

    with pytest.raises(ConfigurationError, match=r"Mine\.get_estimate gave 5"):
        explained(model=model(get_estimate=lambda *_: 5))
    with pytest.raises(ConfigurationError, match="must return one of the plans"):
        explained(model=model(pick_best_execution_plan=lambda *_: None))
    with pytest.raises(FunctionError, match="cost model Mine raised KeyError"):
        explained(model=model(get_estimate=lambda *_: {}["x"]))
    with pytest.raises(ConfigurationError, match="the class PreferSpark itself"):
        explained(model=PreferSpark)


@pytest.mark.servers
def test_a_large_table_is_aggregated_in_its_database(make_plan, postgres):
    postgres.execute(
        "CREATE TABLE sales AS SELECT n % 5 AS shop, n FROM generate_series(1, 300000) n", "ANALYZE"
    )
    plan = make_plan("local,postgres", {"db": postgres.connection})
    totals = plan.read_table(TableSource("db", "sales")).group_by("shop").agg(top=col("n").max())
    assert totals.explain().to_dict()["platforms"] == ["postgres"]
    assert totals.map(id).explain().to_dict()["platforms"] == ["local", "postgres"]
