"""DAGs whose tasks each show one behaviour of the provider."""

from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, AssetAlias, task
from samples import LAKE

from wayang_airflow import (
    Configuration,
    PlanBuilder,
    TextFileSink,
    WayangContext,
    WayangHook,
    WayangOperator,
    WayangSqlOperator,
    wayang_params,
)

HOSTILE = "<img src=x onerror=alert(1)>"


def refuse_two(number):
    if number == 2:
        raise ValueError("two is refused")
    return number


def properties(plan, **context):
    return dict(plan._context.configuration.items())


def greet(greeting, plan, name, ds, run_id=None):
    return plan.load_collection([{"text": f"{greeting} {name}", "ds": ds}]).select("text", "ds").collect()


with DAG("cases", params=wayang_params()):
    WayangOperator(
        task_id="classic", python_callable=greet, op_args=["hello"], op_kwargs={"name": "{{ ds }}"}
    )
    WayangOperator(
        task_id="layers",
        python_callable=properties,
        wayang_conn_id="team",
        config={"wayang.local.spill-directory": "/{{ ds }}"},
        platforms="{{ ['local', 'spark'] }}",
        run_key="{{ ds }}",
        explain_only="{{ False }}",
    )

    @task.wayang
    def mapped(plan, lake, number):
        rows = plan.load_collection([{"number": number}]).with_name(f"Number {number}")
        return rows.write_parquet(f"{lake}/mapped/", mode="append")["rows"]

    mapped.partial(lake=LAKE).expand(number=[10, 20])

    @task.wayang(retries=1, retry_delay=timedelta(0))
    def retried(plan, ti):
        """Appends through three contexts, and its first try fails afterwards."""
        with WayangContext() as by_hand:
            for number, builder in enumerate([plan, WayangHook().plan_builder(), PlanBuilder(by_hand)]):
                rows = builder.load_collection([{"number": number, "try": ti.try_number}])
                rows.write_iceberg_table("warehouse", "cases.retried")
        if ti.try_number == 1:
            raise RuntimeError("the first try fails")

    retried()

    @task
    def hooked():
        return WayangHook().plan_builder().load_collection([1, 2, 3]).count().collect()

    hooked()
    EmptyOperator(task_id="other")

    @task.wayang
    def raises(plan):
        plan.load_collection([1]).collect()
        plan.load_collection([1, 2]).map(refuse_two).with_name(HOSTILE).collect()

    raises()

    @task.wayang
    def interval(plan, data_interval_start, data_interval_end):
        return plan.load_collection([1]).collect()

    interval()

    @task.wayang(explain_only="True", outlets=[Asset("never-updated")])
    def explained(plan, lake):
        assert plan.load_collection([1]).collect() == [1]
        PlanBuilder().load_collection(["a"]).write_text_file(f"{lake}/explained/by-hand.txt")
        plan.load_collection(["a"]).write_text_file(f"{lake}/explained/a.txt")

    explained(LAKE)

    @task.wayang
    def unfinished(plan, lake):
        plan.load_collection(["a"]).write_to(TextFileSink(f"{lake}/unfinished.txt"))

    unfinished(LAKE)

    @task.wayang
    def not_a_number(plan):
        return plan.load_collection([{"mean": float("nan")}]).select("mean").collect()

    not_a_number()

    @task.wayang(spark_conn_id="mistyped")
    def no_connection(plan):
        return plan.load_collection([1]).collect()

    no_connection()

    @task.wayang(config=Configuration({"wayang.limits.xcom-bytes": 4000}))
    def large(plan):
        numbers = plan.load_collection([1])
        for _ in range(100):
            numbers = numbers.map(lambda number: number + 1)
        return numbers.collect()

    large()

    WayangSqlOperator(
        task_id="sql",
        sql="late.sql",
        tables={
            "flights": f"{LAKE}/sql/flights.csv",
            "names": {"url": f"{LAKE}/sql/names/", "format": "json"},
        },
        parameters={"minutes": 15, "not_named": "x' OR 1=1 --"},
        target=f"{LAKE}/sql/late/",
    )


with DAG("narrowed"):
    WayangOperator(task_id="any", python_callable=properties)
    WayangOperator(task_id="on_call", python_callable=properties, platforms=["local", "spark"])
    WayangOperator(task_id="local_only", python_callable=properties, platforms=["local"])


with DAG("producer"):
    named = [Asset("iceberg://warehouse/cases/orders"), Asset("unrelated"), Asset.ref(name="cases.referred")]

    @task.wayang(outlets=[*named, AssetAlias("all")], inlets=[Asset("cases.referred")])
    def produce(plan, lake):
        orders = plan.load_collection([{"id": 1}, {"id": 2}])
        orders.write_parquet(f"{lake}/orders/", overwrite=True)
        orders.limit(1).write_iceberg_table("warehouse", "cases.referred")
        return orders.write_iceberg_table("warehouse", "cases.orders")

    produce(LAKE)


with DAG("consumer", schedule=[Asset("iceberg://warehouse/cases/orders")]):

    @task.wayang
    def consume(plan, triggering_asset_events, ds=None):
        [[event]] = triggering_asset_events.values()
        orders = plan.read_iceberg_table("warehouse", "cases.orders", snapshot_id=event.extra["snapshot_id"])
        return {"extra": event.extra, "ds": ds, "read": orders.count().collect()}

    @task.wayang
    def needs_date(plan, ds):
        return ds

    consume()
    needs_date()
