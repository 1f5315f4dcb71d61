"""From landed files of change events to the history of each customer and a mart, with weekly upkeep.

Put CSV files with the columns customer_id, city, changed_at and op into landing/customers/ in the lake.
They may come late or twice. It needs the `iceberg` connection `warehouse`.
"""

from datetime import datetime, timedelta

from airflow.sdk import Asset, dag, task
from samples import LAKE

from wayang_airflow import WayangMaintainOperator, col, count, wayang_params

EVENTS = f"{LAKE}/bronze/customer_events"
COMMON = {
    "start_date": datetime(2024, 1, 1),
    "catchup": False,
    "default_args": {"retries": 2, "retry_delay": timedelta(seconds=5)},
    "doc_md": __doc__,
    "tags": ["wayang"],
    "params": wayang_params(),
}


@dag(schedule="@daily", **COMMON)
def customers():
    @task.wayang
    def bronze(plan, landing, events):
        return plan.read_csv(landing, only_new=True, missing_ok=True).write_delta_table(events)

    @task.wayang
    def silver(plan, events):
        return plan.read_delta_table(events, only_new=True, missing_ok=True).write_iceberg_table(
            "warehouse",
            "silver.customers",
            mode="scd2",
            keys=["customer_id"],
            sequence_by="changed_at",
            delete_when=col("op") == "d",
        )

    @task.wayang(outlets=[Asset("gold.customers_by_city")])
    def gold(plan):
        return (
            plan.read_iceberg_table("warehouse", "silver.customers", missing_ok=True)
            .filter(col("valid_to").is_null())
            .group_by("city")
            .agg(customers=count())
            .write_iceberg_table("warehouse", "gold.customers_by_city", mode="refresh")
        )

    bronze(f"{LAKE}/landing/customers/", EVENTS) >> silver(EVENTS) >> gold()


@dag(schedule="@weekly", **COMMON)
def customers_upkeep():
    WayangMaintainOperator(
        task_id="maintain",
        tables=[
            EVENTS,
            {"catalog": "warehouse", "table": "silver.customers"},
            {"catalog": "warehouse", "table": "gold.customers_by_city"},
        ],
    )


customers()
customers_upkeep()
