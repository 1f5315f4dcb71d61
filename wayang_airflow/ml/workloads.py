"""The jobs that calibration times: a few operators each, over generated data."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayang_airflow.api.data_quanta import DataQuanta
from wayang_airflow.api.plan_builder import PlanBuilder
from wayang_airflow.expressions.columns.column import col, count

_GROUPS = 500


def make_table(rows: int) -> pa.Table:
    chance = np.random.default_rng(rows)
    words = pa.array([f"word{number}" for number in range(5000)])
    return pa.table(
        {
            "id": np.arange(rows),
            "few": chance.integers(0, _GROUPS, rows),
            "many": chance.integers(0, rows // 3 + 1, rows),
            "amount": chance.random(rows) * 100,
            "word": words.take(chance.integers(0, len(words), rows)),
        }
    )


@dataclass(frozen=True)
class Inputs:
    """One size of the data, as files in a folder."""

    folder: Path
    rows: int

    @classmethod
    def make(cls, folder: Path, rows: int) -> Inputs:
        folder.mkdir()
        table = make_table(rows)
        pq.write_table(table, folder / "facts.parquet", row_group_size=max(rows // 8, 10_000))
        pq.write_table(
            pa.table({"few": np.arange(_GROUPS), "region": np.arange(_GROUPS) % 7}), folder / "few.parquet"
        )
        words = table["word"].to_pylist()
        (folder / "text.txt").write_text(
            "".join(" ".join(words[i : i + 4]) + "\n" for i in range(0, rows, 4))
        )
        return cls(folder, rows)

    def facts(self, plan: PlanBuilder) -> DataQuanta:
        return plan.read_parquet(self.folder / "facts.parquet")

    def regions(self, plan: PlanBuilder) -> DataQuanta:
        return plan.read_parquet(self.folder / "few.parquet")


Workload = Callable[[PlanBuilder, Inputs], object]


def _checksum(row: Any) -> int:
    return zlib.crc32(row.word.encode()) % 1000


def _slow_checksum(row: Any) -> int:
    value = row.id
    for _ in range(60):
        value = zlib.crc32(b"%d" % value)
    return value % 1000


def _total(data: DataQuanta) -> object:
    return data.agg(total=col("amount").sum()).collect()


#: Those that a database can run too.
RELATIONAL: dict[str, Workload] = {
    "scan": lambda p, d: _total(d.facts(p)),
    "filter": lambda p, d: _total(d.facts(p).filter((col("few") < 250) & (col("word") != "word7"))),
    "few groups": lambda p, d: d.facts(p).group_by("few").agg(n=count(), top=col("amount").max()).collect(),
    "many groups": lambda p, d: _total(d.facts(p).group_by("many").agg(amount=col("amount").max())),
    "small join": lambda p, d: _total(d.facts(p).join_records(d.regions(p), on="few")),
    "large join": lambda p, d: _total(d.facts(p).join_records(d.facts(p).select(many=col("id")), on="many")),
    "to arrow": lambda p, d: d.facts(p).select("id", twice=col("amount") * 2).to_arrow(),
    "top": lambda p, d: d.facts(p).sort("amount").limit(10).collect(),
}
WORKLOADS: dict[str, Workload] = {
    **RELATIONAL,
    "collect": lambda p, d: d.facts(p).filter(col("few") < 100).collect(),
    "distinct": lambda p, d: d.facts(p).select("word").distinct().count().collect(),
    "latest": lambda p, d: _total(d.facts(p).drop_duplicates("many", keep_max="id")),
    "sort": lambda p, d: d.facts(p).select("id", "amount").sort("amount").to_arrow(),
    "write": lambda p, d: d.facts(p).write_parquet(d.folder / "written", overwrite=True),
    "lambdas": lambda p, d: (
        d.facts(p)
        .filter(lambda row: row.amount > 20)
        .map(lambda row: (row.few, row.amount))
        .reduce_by_key(lambda pair: pair[0], lambda a, b: (a[0], a[1] + b[1]))
        .collect()
    ),
    "text": lambda p, d: (
        p.read_text_file(d.folder / "text.txt").flat_map(lambda line: line.split()).count().collect()
    ),
    "loop": lambda p, d: _total(
        d.facts(p).select("amount").repeat(3, lambda data: data.select(amount=col("amount") + 1))
    ),
}


def _to_iceberg(plan: PlanBuilder, inputs: Inputs) -> object:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("lake", uri=f"sqlite:///{inputs.folder}/lake.db", warehouse=inputs.folder.as_uri())
    return inputs.facts(plan).write_iceberg_table(catalog, "lake.facts", "overwrite")


#: Readers and writers, which every platform shares. Each that reads follows the one that writes its files.
STORAGE: dict[str, Workload] = {
    "write CSV": lambda p, d: d.facts(p).write_csv(d.folder / "facts.csv", overwrite=True),
    "sum CSV": lambda p, d: _total(p.read_csv(d.folder / "facts.csv")),
    "read CSV": lambda p, d: p.read_csv(d.folder / "facts.csv").to_arrow(),
    "write gzip": lambda p, d: d.facts(p).write_csv(d.folder / "facts.csv.gz", overwrite=True),
    "sum gzip": lambda p, d: _total(p.read_csv(d.folder / "facts.csv.gz")),
    "write JSON": lambda p, d: d.facts(p).write_json(d.folder / "facts.jsonl", overwrite=True),
    "sum JSON": lambda p, d: _total(p.read_json(d.folder / "facts.jsonl")),
    "write partitions": lambda p, d: (
        d.facts(p)
        .with_columns(part=col("few") % 30)
        .write_parquet(d.folder / "parts", True, partition_by="part")
    ),
    "sum partitions": lambda p, d: _total(p.read_parquet(d.folder / "parts")),
    "write Iceberg": _to_iceberg,
}
#: These are mostly Python on every engine, so they get the smaller sizes.
OPAQUE: dict[str, Workload] = {
    "opaque": lambda p, d: d.facts(p).map(_checksum).reduce(max).collect(),
    "opaque groups": lambda p, d: d.facts(p).group_by_key(_checksum).count().collect(),
    "opaque filter": lambda p, d: _total(d.facts(p).filter(lambda row: _checksum(row) < 500)),
    "slow": lambda p, d: d.facts(p).map(_slow_checksum).collect(),
    "list": lambda p, d: p.load_collection(range(d.rows)).map(lambda n: zlib.crc32(b"%d" % n)).collect(),
}


def crossing(first: str, second: str) -> dict[str, Workload]:
    """Jobs that move their data from one platform to another."""

    def moved(plan: PlanBuilder, inputs: Inputs) -> DataQuanta:
        return inputs.facts(plan).with_target_platforms(first)

    return {
        "moved columns": lambda p, d: (
            moved(p, d)
            .filter(col("id") >= col("few"))
            .with_target_platforms(second)
            .agg(total=col("amount").sum())
            .with_target_platforms(second)
            .collect()
        ),
        "moved rows": lambda p, d: moved(p, d).map(_checksum).with_target_platforms(second).collect(),
    }
