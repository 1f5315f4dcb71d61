"""The jobs: what each reads and leaves, and who else does it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from benchmarks.etl.data import SHAPES

_BOTH = ("Polars", "DuckDB")
_DUCKDB_FIRST = ("DuckDB", "Polars")
_LINEITEM, _ORDERS = "tpch/lineitem.parquet", "tpch/orders.parquet"


@dataclass(frozen=True)
class Job:
    title: str
    #: The name of the function that each contender has for it.
    program: str
    #: As `input_of` names it.
    source: str
    #: What it writes, whose suffix tells the kind. With none, it prints its answer.
    target: str = ""
    #: The one that is usually fastest comes first.
    peers: tuple[str, ...] = _BOTH
    on_s3: bool = False
    ours: str = "Wayang"
    #: The package within this one that has the contenders' programs, with a dot after it.
    package: str = ""


EVERYDAY = {
    "csv": Job("CSV of 3 million rows to Parquet", "convert", "csv/rows.csv", "out.parquet"),
    "gzip": Job("101 gzipped CSV files, two columns aggregated", "totals", "gzip/*.csv.gz"),
    "json": Job(
        "Nested JSON Lines, 1 million rows, to Parquet",
        "convert",
        "events/rows.jsonl",
        "out.parquet",
        _DUCKDB_FIRST,
    ),
    "filter": Job("Parquet, 6 million rows, filtered, to Parquet", "filtered", _LINEITEM, "out.parquet"),
    "partitions": Job("The same rows to 84 partitions", "by_month", _LINEITEM, "out.folder"),
    "iceberg": Job("To Iceberg", "to_iceberg", _LINEITEM, "out.iceberg", ("PyIceberg",)),
    "delta": Job("To Delta", "to_delta", _LINEITEM, "out.delta", ("deltalake",)),
    "upsert": Job("A Delta upsert", "upsert", "delta/changes.parquet", "out.delta", ("deltalake",)),
    "iceberg-read": Job("An aggregate over Iceberg", "iceberg_totals", "iceberg/", peers=("Polars",)),
    "to-csv": Job("To CSV, 1.5 million rows", "convert", _ORDERS, "out.csv"),
    "to-json": Job("To JSON Lines", "convert", _ORDERS, "out.jsonl"),
    "duplicates": Job("`drop_duplicates` of 6 million wide rows", "last_lines", _LINEITEM, "out.parquet"),
    "checks": Job("Two checks, a join, a write", "checked_join", "tpch/", "out.parquet", _DUCKDB_FIRST),
    "dicts": Job("A million dicts to Parquet", "from_dicts", _ORDERS, "out.parquet", ("PyArrow", "Polars")),
    "small-files": Job("2,406 small Parquet files", "totals", "days/*.parquet"),
    "s3-parquet": Job("S3: 365 small Parquet files", "totals", "year/*.parquet", "", ("Polars",), True),
    "s3-json": Job("S3: 199 small JSON files", "totals", "json/*.json", "", ("Polars",), True),
    "s3-write": Job("S3: write 80 partitions", "by_month", _ORDERS, "out.folder", ("Polars",), True),
    "s3-delta": Job(
        "S3: an aggregate over Delta, 60 commits", "delta_totals", "delta/table", "", ("Polars",), True
    ),
}
OTHER_SHAPES = {
    f"{shape}-to-{target}": Job(
        f"{shape.capitalize()}: `.{source}` to `.{target}`",
        "convert",
        f"{shape}/rows.{source}",
        f"out.{target}",
        _DUCKDB_FIRST if (shape, source) == ("nested", "jsonl") else _BOTH,
    )
    for shape, (_, _, text) in SHAPES.items()
    for source, target in ((text, "parquet"), ("parquet", text))
}
LATENCY = {
    f"s3-thousand{key}": Job(
        f"S3: 1,000 small Parquet files{how}", "totals", "thousand/*.parquet", "", (peer,), True
    )
    for key, how, peer in (("", "", "Polars"), ("-tuned", ", the peer tuned", "Polars, tuned"))
}
ON_SPARK = {
    f"spark-{key}": Job(
        job.title, job.program, job.source, "out.folder", ("PySpark",), ours="Wayang on Spark"
    )
    for key in ("csv", "partitions")
    for job in [EVERYDAY[key]]
}
#: An Airflow task's writes have a run key, and so take a digest of their rows for its reruns.
IN_A_TASK = {
    f"task-{key}": replace(EVERYDAY[key], ours="Wayang in a task")
    for key in ("partitions", "iceberg", "delta")
}
AS_FUNCTIONS = {
    program: Job(title, program, source, target, peers, package="functions.")
    for program, title, source, target, peers in [
        ("web_log", "1.5 million log lines: six groups, `strptime`", "log/access.log", "out.parquet", _BOTH),
        ("purchases", "`map(json.loads)`, a filter, a sum by key", "events/rows.jsonl", "", _DUCKDB_FIRST),
        ("spreads", "`group_by_key`, then `max`, `min` and `len`", _ORDERS, "out.parquet", _DUCKDB_FIRST),
        ("checksums", "One more column, from `zlib.crc32`", _ORDERS, "out.parquet", ("Polars",)),
        ("sold_items", "JSON's lists, flattened", "events/rows.jsonl", "out.parquet", _DUCKDB_FIRST),
        ("check_digits", "One more column, from the user's helper", _ORDERS, "out.parquet", ("Polars",)),
        ("quarters", "6 million rows, net sales by quarter", _LINEITEM, "", _DUCKDB_FIRST),
        ("hourly_bytes", "Log lines split, bytes by hour", "log/access.log", "", _DUCKDB_FIRST),
        ("flat_events", "JSON events as five columns", "events/rows.jsonl", "out.parquet", _DUCKDB_FIRST),
        ("segments", "A `join` by key functions, a sum by key", "tpch/", "", _DUCKDB_FIRST),
        ("shipments", "A dataclass of look-ups and dates", _LINEITEM, "out.parquet", _BOTH),
    ]
}
GROUPS = {
    "everyday": EVERYDAY,
    "functions": AS_FUNCTIONS,
    "task": IN_A_TASK,
    "shapes": OTHER_SHAPES,
    "latency": LATENCY,
    "spark": ON_SPARK,
}
