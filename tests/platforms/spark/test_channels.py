"""RDDs and Datasets: which one a plan gets, and what lies between them."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.conformance.elements import opaque
from tests.platforms.spark.helpers import ORDERS, channels, conversions, explained, held_by
from wayang_airflow import (
    CustomOperator,
    ExtendedFunction,
    FunctionError,
    ParquetSink,
    PlanError,
    Record,
    RecordType,
    col,
    count,
)

pytestmark = pytest.mark.spark

RDD, DATASET = "spark.rdd", "spark.dataset"


class Native(CustomOperator):
    platform = "spark"

    def __init__(self, takes, gives, function):
        self.input_channels, self.output_channel, self.function = [takes], gives, function

    def evaluate(self, inputs, executor):
        return self.function(inputs[0], executor.session)


class Plus(ExtendedFunction):
    def open(self, ctx):
        self.extra = sum(ctx.get_broadcast("extra"))

    def apply(self, number):
        return number + self.extra, os.getpid()


@pytest.fixture
def orders_file(tmp_path):
    pq.write_table(pa.Table.from_pylist([order.as_dict() for order in ORDERS]), tmp_path / "orders.parquet")
    return tmp_path / "orders.parquet"


def test_prefer_dataset_keeps_parquet_and_functions_in_datasets(make_plan, orders_file, tmp_path):
    plan = make_plan("spark")
    (
        plan.read_parquet(orders_file, prefer_dataset=True)
        .filter(opaque(lambda r: r.city == "Oslo"))
        .map(opaque(lambda r: Record(id=r.id, worker=os.getpid())))
        .write_parquet(tmp_path / "out", prefer_dataset=True)
    )
    written = pq.read_table(tmp_path / "out").to_pydict()
    assert sorted(written["id"]) == [0, 3, 6, 9] and os.getpid() not in written["worker"]
    assert channels(plan) == {DATASET}
    assert not any(RDD in source + target for source, target in conversions(plan))


def test_a_translated_function_runs_as_sql(make_plan, orders_file):
    plan = make_plan("spark")
    doubled = plan.read_parquet(orders_file, prefer_dataset=True).map(lambda r: (r.id * 2, r.city + "!"))
    assert sorted(doubled.collect()) == [(r.id * 2, r.city + "!") for r in ORDERS]
    [mapped] = [op for op in explained(plan)["operators"] if op["kind"] == "map"]
    assert (mapped["translated"], mapped["runs_python"]) == (True, False)


def test_a_tripped_guard_gives_pythons_answer_or_error(make_plan):
    plan = make_plan("spark", properties={"wayang.core.channels": DATASET})
    numbers = plan.load_collection(pa.table({"n": [0, 1, 2**62]}))
    assert sorted(numbers.map(lambda r: r.n * 4).collect()) == [0, 4, 2**64]
    with pytest.raises(FunctionError) as caught:
        numbers.map(lambda r: 4 // r.n).collect()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_conversion_matches_fields_by_name_and_costs_what_the_property_says(make_plan):
    load = {"in": 1, "out": 1, "p": 1, "cpu": "0", "ram": "0", "overhead": "7000"}
    plan = make_plan("spark", properties={"wayang.spark.rdd-to-dataset.load": json.dumps(load)})
    swapped = Native(RDD, RDD, lambda rdd, _: rdd.map(lambda n: {"b": str(n), "a": n}))
    typed = plan.load_collection([1, 2]).apply(swapped).with_record_type(RecordType(a=int, b=str))
    found = typed.apply(Native(DATASET, DATASET, lambda frame, _: frame.where("a = 2"))).collect()
    assert found == [Record(a=2, b="2")]
    steps = [step for step in explained(plan)["conversions"] if step["to"] in (RDD, DATASET)]
    assert [(step["from"], step["to"], step["estimated_ms"]) for step in steps] == [(RDD, DATASET, 7000)]


def test_a_dataset_becomes_an_rdd_of_records(make_plan):
    plan = make_plan("spark")
    made = Native(DATASET, DATASET, lambda _, session: session.range(3).selectExpr("id", "'x' AS `a b`"))
    pairs = Native(RDD, RDD, lambda rdd, _: rdd.map(lambda r: (r["a b"], r.id)))
    assert sorted(plan.load_collection(ORDERS).apply(made).apply(pairs).collect()) == [
        ("x", n) for n in range(3)
    ]
    assert (DATASET, RDD) in conversions(plan)


def test_shared_data_is_computed_once_cached_and_released(spark_plan, spark_engine, spark_session, tmp_path):
    before = held_by(spark_session)
    shared = spark_plan.load_collection(ORDERS).map(opaque(lambda r: Record(id=r.id, tag=os.urandom(8))))
    shared = shared.with_record_type(RecordType(id=int, tag=bytes))
    for name in "ab":
        shared.write_to(ParquetSink(tmp_path / name))
    spark_plan.build_and_execute()
    a, b = (pq.read_table(tmp_path / name).sort_by("id") for name in "ab")
    assert a.num_rows == len(ORDERS) and a.equals(b)
    assert conversions(spark_plan) == [(spark_engine, f"{spark_engine}.cached")]
    assert held_by(spark_session) <= before


def test_a_broadcast_reaches_the_executors(spark_plan, spark_engine):
    extra = spark_plan.load_collection([10, 20])
    found = spark_plan.load_collection([1, 2]).map(Plus()).with_broadcast(extra, "extra").collect()
    assert sorted(number for number, _ in found) == [31, 32]
    assert os.getpid() not in {pid for _, pid in found}
    assert (spark_engine, "spark.broadcast") in conversions(spark_plan)


def test_a_plan_crosses_to_spark_and_back_in_order(make_plan, spark_engine):
    plan = make_plan("local,spark", properties={"wayang.core.channels": spark_engine})
    ordered = plan.load_collection(range(500)).sort(lambda n: -n).with_target_platforms("local")
    there = ordered.map(opaque(lambda n: (n, {os.getpid()}))).with_target_platforms("spark")
    back = there.map(opaque(lambda pair: (pair[0], os.getpid() in pair[1]))).with_target_platforms("local")
    assert back.collect() == [(n, False) for n in reversed(range(500))]


def test_a_spark_ml_stage_needs_no_conversion(make_plan, spark_session):
    sessions = []

    def assemble(frame, session):
        from pyspark.ml.feature import VectorAssembler

        sessions.extend([session, frame.sparkSession])
        return VectorAssembler(inputCols=["id"], outputCol="features").transform(frame)

    def fit(frame, session):
        from pyspark.ml.regression import LinearRegression

        sessions.append(session)
        return LinearRegression(labelCol="y").fit(frame).transform(frame).select("y", "prediction")

    plan = make_plan("spark")
    points = plan.load_collection(ORDERS).with_columns(y=col("id") * 3 + 1)
    fitted = points.apply(Native(DATASET, DATASET, assemble)).apply(Native(DATASET, DATASET, fit))
    [found] = fitted.agg(n=count(), error=(col("y") - col("prediction")).abs().max()).collect()
    assert found.n == len(ORDERS) and found.error < 1e-6
    assert all(session is spark_session for session in sessions)
    assert channels(plan) == {DATASET}
    assert set(conversions(plan)) <= {(DATASET, f"{DATASET}.cached")}


def test_a_custom_operator_must_return_its_channel(make_plan):
    wrong = make_plan("spark").load_collection([1]).apply(Native(RDD, DATASET, lambda rdd, _: rdd))
    with pytest.raises(PlanError, match="needs a DataFrame"):
        wrong.collect()


def test_a_loop_keeps_its_lineage_partitions_and_caches_flat(spark_plan, spark_engine, spark_session):
    rounds, before = [], held_by(spark_session)

    def watch(native, session):
        rdd = native._jrdd.rdd() if spark_engine == RDD else native._jdf.queryExecution().toRdd()
        caches = [held for held in held_by(session) - before if isinstance(held, int)]
        rounds.append((rdd.toDebugString().count("\n"), rdd.getNumPartitions(), len(caches)))
        return native

    def body(rows):
        watched = rows.apply(Native(spark_engine, spark_engine, watch))
        return watched.map(lambda r: Record(id=r.id + 1, city=r.city))

    found = spark_plan.load_collection(ORDERS).repeat(6, body).collect()
    assert sorted(r.id for r in found) == [r.id + 6 for r in ORDERS]
    depths, partitions, caches = zip(*rounds[1:])
    assert len(rounds) == 6 and len(set(depths)) == len(set(partitions)) == 1 and max(caches) <= 3
