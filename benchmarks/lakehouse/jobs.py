"""The contenders. Each writes the table `marts.t` of the catalog in a folder: JOB FOLDER INPUT."""

from __future__ import annotations

import json
import sys
from typing import Any

TABLE = "marts.t"
KEYS = ["customer", "item"]


def wayang(folder: str, properties: dict[str, str] | None = None) -> Any:
    from wayang_airflow import Configuration, PlanBuilder, WayangContext

    catalog = {
        "conn_type": "iceberg",
        "host": f"sqlite:///{folder}/catalog.db",
        "extra": {"warehouse": folder},
    }
    settings = Configuration({"wayang.core.platforms": "local", **(properties or {})})
    return PlanBuilder(WayangContext(settings, {"lake": catalog}))


def pyiceberg(folder: str) -> Any:
    from pyiceberg.catalog.sql import SqlCatalog

    return SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")


def upsert(folder: str, changes: str) -> int:
    return (
        wayang(folder).read_parquet(changes).write_iceberg_table("lake", TABLE, "upsert", keys=KEYS)["rows"]
    )


def rewrite(folder: str, _: str) -> int:
    return (
        wayang(folder)
        .read_iceberg_table("lake", TABLE)
        .write_iceberg_table("lake", TABLE, "overwrite")["rows"]
    )


def pyiceberg_upsert(folder: str, changes: str) -> int:
    import pyarrow.parquet as pq

    result = pyiceberg(folder).load_table(TABLE).upsert(pq.read_table(changes), KEYS)
    return result.rows_updated + result.rows_inserted


def pyiceberg_rewrite(folder: str, _: str) -> int:
    table = pyiceberg(folder).load_table(TABLE)
    rows = table.scan().to_arrow()
    table.overwrite(rows)
    return rows.num_rows


def partitioned(folder: str, source: str, partition_by: str) -> int:
    rows = wayang(folder).read_parquet(source)
    return rows.write_iceberg_table("lake", TABLE, partition_by=partition_by)["rows"]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
