"""The jobs' inputs, each made once: TPC-H's tables as other files, and data of other shapes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks.harness import dataset
from benchmarks.tpch.data import tables

_DELTA_COMMITS = 60
_EVENTS = """SELECT n AS id, 1700000000 + n AS seen, ['view', 'cart', 'buy'][(1 + hash(n) % 3)::INT] AS kind,
    {{'id': hash(n, 1) % 100000, 'city': 'city ' || hash(n, 2) % 500, 'member': n % 3 = 0}} AS customer,
    [{{'sku': 'sku-' || hash(n, i) % 9000, 'price': (hash(i, n) % 9999) / 100}} FOR i IN range(1 + n % 3)]
        AS items
    FROM range({rows}) numbers(n)"""
_LOG = """SELECT format(
    '10.{{}}.{{}}.7 - - [{{}} +0000] "{{}} /shop/{{}}/item-{{}}?ref={{}} HTTP/1.1" {{}} {{}}',
    hash(n) % 200, hash(n, 1) % 250,
    strftime(make_timestamp((1700000000 + n) * 1000000), '%d/%b/%Y:%H:%M:%S'),
    if(n % 7 = 0, 'POST', 'GET'), hash(n, 2) % 40, hash(n, 3) % 9000, hash(n, 4) % 30,
    if(n % 23 = 0, 404, 200), if(n % 1000 = 0, '-', (hash(n, 5) % 50000)::TEXT))
    FROM range({rows}) numbers(n)"""
_WIDE_COLUMNS = ("(hash(n, {0}) % 1000)::INT", "(hash(n, {0}) % 99999) / 100", "'v' || hash(n, {0}) % 50")
#: A query, with its rows at scale 1 and the text format that such data comes in.
SHAPES = {
    "wide": (
        f"SELECT {', '.join(f'{_WIDE_COLUMNS[i % 3].format(i)} AS c{i}' for i in range(600))} "
        "FROM range({rows}) numbers(n)",
        30_000,
        "csv",
    ),
    "narrow": (
        "SELECT n AS id, (hash(n) % 1000)::INT AS reading FROM range({rows}) numbers(n)",
        10**7,
        "csv",
    ),
    "text": (
        "SELECT n AS id, "
        "repeat('Dear \"' || md5(n::TEXT) || '\", grüße' || chr(10), (1 + hash(n) % 80)::INT) "
        "AS body FROM range({rows}) numbers(n)",
        60_000,
        "jsonl",
    ),
    "nested": (
        "SELECT n AS id, "
        "[{{'tags': ['t' || j FOR j IN range((n + i) % 4)], 'at': {{'x': i / 4, 'y': n % 90}}}} "
        "FOR i IN range(n % 5)] AS visits FROM range({rows}) numbers(n)",
        600_000,
        "jsonl",
    ),
}


def input_of(name: str, scale: float) -> Path:
    """A file or a folder. "tpch/" is the folder of TPC-H's tables."""
    if name.startswith("tpch/"):
        return tables(scale) / name.removeprefix("tpch/")
    folder, _, within = name.partition("/")
    make = _MAKERS.get(folder) or functools.partial(_shape, folder)
    return dataset(f"etl-{folder}-sf{scale:g}", lambda to: make(to, scale)) / within


def _table(name: str, scale: float) -> str:
    return f"read_parquet('{tables(scale)}/{name}.parquet')"


def _copy(query: str, to: Path) -> None:
    duckdb.execute(f"COPY ({query}) TO '{to}'")


def _lineitem_csv(to: Path, scale: float) -> None:
    _copy(f"FROM {_table('lineitem', scale)} WHERE l_orderkey % 2 = 0", to / "rows.csv")


def _orders_in_files(files: int, suffix: str, share: float, to: Path, scale: float) -> None:
    """A `share` of the orders, by date."""
    with duckdb.connect() as database:
        database.execute(
            f"CREATE TABLE dated AS FROM {_table('orders', scale)} ORDER BY o_orderdate, o_orderkey "
            f"LIMIT {share * 100}%"
        )
        [(rows,)] = database.execute("SELECT count(*) FROM dated").fetchall()
        for number in range(files):
            first, last = rows * number // files, rows * (number + 1) // files
            part = f"FROM dated WHERE rowid >= {first} AND rowid < {last}"
            database.execute(f"COPY ({part}) TO '{to}/{number:04}.{suffix}'")


def _events(to: Path, scale: float) -> None:
    _copy(_EVENTS.format(rows=int(10**6 * scale)), to / "rows.jsonl")


def _log(to: Path, scale: float) -> None:
    query = _LOG.format(rows=int(1_500_000 * scale))
    duckdb.execute(f"COPY ({query}) TO '{to}/access.log' (FORMAT csv, HEADER false, QUOTE '')")


def _shape(name: str, to: Path, scale: float) -> None:
    query, rows, suffix = SHAPES[name]
    _copy(query.format(rows=int(rows * scale)), to / "rows.parquet")
    _copy(f"FROM '{to}/rows.parquet'", to / f"rows.{suffix}")


def _iceberg(to: Path, scale: float) -> None:
    import pyarrow.parquet as pq

    from benchmarks.etl.peers import iceberg_catalog
    from benchmarks.harness import DATA

    # Its metadata holds absolute paths, so the files are made where they will stay.
    catalog = iceberg_catalog(to, warehouse=DATA / f"etl-iceberg-files-sf{scale:g}")
    rows = pq.read_table(tables(scale) / "lineitem.parquet")
    catalog.create_namespace("marts")
    catalog.create_table("marts.t", rows.schema).append(rows)


def _delta(to: Path, scale: float) -> None:
    """The orders, in many commits, and changes to one in a hundred of them. A fifth of those are new."""
    from deltalake import write_deltalake

    orders = duckdb.sql(f"FROM {_table('orders', scale)}").to_arrow_table()
    length = -(-len(orders) // _DELTA_COMMITS)
    for start in range(0, len(orders), length):
        write_deltalake(to / "table", orders.slice(start, length), mode="append")
    _copy(
        "SELECT * REPLACE (if(hash(o_orderkey, 1) % 5 = 0, -o_orderkey, o_orderkey) AS o_orderkey, "
        f"'X' AS o_orderstatus) FROM {_table('orders', scale)} WHERE hash(o_orderkey) % 100 = 0",
        to / "changes.parquet",
    )


_MAKERS: dict[str, Callable[[Path, float], None]] = {
    "csv": _lineitem_csv,
    "gzip": functools.partial(_orders_in_files, 101, "csv.gz", 1),
    "events": _events,
    "log": _log,
    "days": functools.partial(_orders_in_files, 2406, "parquet", 1),
    "year": functools.partial(_orders_in_files, 365, "parquet", 0.15),
    "thousand": functools.partial(_orders_in_files, 1000, "parquet", 0.4),
    "json": functools.partial(_orders_in_files, 199, "json", 0.08),
    "iceberg": _iceberg,
    "delta": _delta,
}
