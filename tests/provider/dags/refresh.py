"""A mart that is refreshed, and announced as an asset."""

from airflow.sdk import DAG, Asset

from wayang_airflow import WayangSqlOperator, wayang_params

with DAG("refresh_mart", params=wayang_params()):
    WayangSqlOperator(
        task_id="mart",
        sql="SELECT day, sum(amount) AS total FROM sales GROUP BY day",
        tables={"sales": {"url": "{{ var.value.wayang_lake }}/refresh_sales", "format": "delta"}},
        target={"url": "{{ var.value.wayang_lake }}/refresh_mart/", "require_incremental": True},
        mode="refresh",
        outlets=[Asset("refresh_mart")],
    )
