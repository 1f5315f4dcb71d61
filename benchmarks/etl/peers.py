"""The jobs that PyIceberg, deltalake and PyArrow do."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.etl.common import TABLE, dicts


def iceberg_catalog(folder: object, warehouse: object = None) -> Any:
    from pyiceberg.catalog.sql import SqlCatalog

    return SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{warehouse or folder}")


def to_iceberg(source: str, target: str) -> None:
    catalog, rows = iceberg_catalog(target), pq.read_table(source)
    catalog.create_namespace("marts")
    catalog.create_table(TABLE, rows.schema).append(rows)


def to_delta(source: str, target: str) -> None:
    from deltalake import write_deltalake

    write_deltalake(target, pq.ParquetFile(source).read())


def upsert(source: str, target: str) -> None:
    from deltalake import DeltaTable

    changes = pq.ParquetFile(source).read()
    merge = DeltaTable(target).merge(changes, "t.o_orderkey = s.o_orderkey", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def from_dicts(scale: str, target: str) -> None:
    pq.write_table(pa.Table.from_pylist(dicts(scale)), target)
