"""What replanning gains, and what planning and history cost."""

from __future__ import annotations

import statistics
import tempfile

from benchmarks.choices.measuring import Site, timed
from benchmarks.choices.reads import first_rows, pseudonym, tpch
from wayang_airflow import PlanBuilder, col

_QUICK_REPEATS = 15


def wrong_hint(site: Site, repeats: int) -> dict[str, float]:
    """The filter keeps nine tenths of the rows, and says that it keeps a thousandth of that."""

    def build(plan):
        customers = plan.read_parquet(first_rows("customer", 4000))
        kept = customers.filter(col("c_acctbal") > 0, selectivity=0.0009)
        return kept.map(
            pseudonym, udf_load={"in": 1, "out": 1, "p": 0.9, "cpu": "${3000000 * in0}"}
        ).collect()

    found = {}
    for name, replan in (("with", True), ("without", False)):
        runs = [timed(site.context("local,spark", None, replan=replan), build) for _ in range(repeats)]
        found[name] = statistics.median(seconds for seconds, _, _ in runs)
        found[f"replans {name}"] = min(len(explanation["replans"]) for _, _, explanation in runs)
    return found


def long_plan(plan: PlanBuilder, operators: int):
    """Rounds of ten operators: expressions, functions, a shared input, an aggregate and a join."""
    data = tpch(plan, 0.01, "orders").select(key=col("o_custkey"), value=col("o_orderkey"))
    for round in range(operators // 10 - 1):
        data = data.filter(col("value") > round).with_columns(value=col("value") + 1)
        data = data.filter(lambda row: row.value % 7 != 3)
        tops = data.group_by("key").agg(top=col("value").max()).filter(col("top") > 5)
        data = data.join_records(tops, on="key").with_columns(value=col("top") - col("value"))
        data = data.select("key", "value").filter(lambda row: row.key > 0).distinct()
    for round in range(7):
        data = data.filter(col("key") != round)
    return data


def planning_ms(site: Site, operators: int) -> float:
    times = []
    for _ in range(_QUICK_REPEATS):
        with tempfile.TemporaryDirectory() as history, site.context("local,spark", history) as context:
            explanation = long_plan(PlanBuilder(context), operators).explain().to_dict()
        assert len(explanation["operators"]) >= operators
        times.append(explanation["planning_ms"])
    return statistics.median(times)


def history_ms(site: Site) -> float:
    """What a job of 30 operators takes longer with history on the local disk than with none."""
    with tempfile.TemporaryDirectory() as folder:
        pairs = [
            [
                timed(site.context("local", url), lambda plan: long_plan(plan, 30).collect())[0]
                for url in (folder, None)
            ]
            for _ in range(_QUICK_REPEATS)
        ]
    return statistics.median(with_it - without for with_it, without in pairs) * 1000


def measure(site: Site, repeats: int) -> dict[str, object]:
    planning = {str(operators): planning_ms(site, operators) for operators in (30, 100)}
    return {"hint": wrong_hint(site, repeats), "planning": planning, "history": history_ms(site)}
