"""Two Delta tables: sales with a file for each day, and their campaigns.

Version 0 is the history. Version 1 adds a day, some late rows and a campaign, and renames another.
Version 2 of the sales has the same rows in other files.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import dataset

DAYS, ROWS_A_DAY, CUSTOMERS, LATE_ROWS = 730, 82_192, 1_000_000, 100

_SALES = """SELECT n AS id, DATE '2023-01-01' + ({day})::INT AS day,
    (hash(n) % {customers})::BIGINT AS customer,
    (hash(n + 1) % 50)::BIGINT AS shop, (({day}) // 7 * 4 + hash(n + 2) % 4)::BIGINT AS campaign,
    (hash(n + 3) % 20000) / 100 - 2 AS amount, [' Web', 'shop ', 'APP'][(1 + hash(n + 4) % 3)::INT] AS channel
    FROM range({start}, {stop}) numbers(n)"""


def lake(scale: float, days: int = DAYS) -> Path:
    return dataset(f"refresh-sf{scale:g}-{days}", lambda folder: _make(folder, scale, days))


def _make(folder: Path, scale: float, days: int) -> None:
    rows = max(int(ROWS_A_DAY * scale), 10)

    def sales(number: int, day: object, count: int = rows) -> pa.Table:
        ids = {"start": number * rows, "stop": number * rows + count}
        return duckdb.sql(
            _SALES.format(day=day, customers=max(int(CUSTOMERS * scale), 9), **ids)
        ).to_arrow_table()

    (table := folder / "sales").mkdir()
    for day in range(days):
        pq.write_table(sales(day, day), table / f"part-{day:05}.parquet")
    deltalake.convert_to_deltalake(table)
    arrivals = sales(days, days), sales(days + 1, f"{days - 1} - n % 3", LATE_ROWS)
    deltalake.write_deltalake(table, pa.concat_tables(arrivals), mode="append")
    _move_every_file(table)

    ids = range((days // 7 + 1) * 4)
    campaigns = pa.table({"campaign": ids, "name": [f"campaign {id}" for id in ids]})
    deltalake.write_deltalake(folder / "campaigns", campaigns)
    newest = (days - 1) // 7 * 4
    changes = pa.table({"campaign": [newest, len(ids)], "name": ["renamed", "new"]})
    merge = deltalake.DeltaTable(folder / "campaigns").merge(changes, "s.campaign = t.campaign", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def _move_every_file(table: Path) -> None:
    commits = sorted(table.glob("_delta_log/*.json"))
    lines = (json.loads(line) for commit in commits for line in commit.read_text().splitlines())
    actions = []
    for add in (line["add"] for line in lines if "add" in line):
        os.link(table / add["path"], table / f"moved-{add['path']}")
        gone = {name: add[name] for name in ("path", "size", "partitionValues")}
        actions += [
            {"remove": {**gone, "dataChange": True, "deletionTimestamp": add["modificationTime"]}},
            {"add": {**add, "path": f"moved-{add['path']}", "dataChange": True}},
        ]
    (table / "_delta_log" / f"{len(commits):020}.json").write_text("\n".join(map(json.dumps, actions)))
