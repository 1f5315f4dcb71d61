"""Windows, reshaping and functions of batches, from Parquet to Parquet, beside Polars."""

from pathlib import Path

from benchmarks.harness import Contender, arguments, comparison, dataset, module, publish, race
from benchmarks.shapes.jobs import JOBS

SHOPS = 5000


def generate(folder: Path, rows: int) -> None:
    """Events in no order, and a rate for every sixtieth."""
    import duckdb

    keys = f'(hash(n) % {SHOPS})::BIGINT AS shop, (hash(n, 1) % 1000000000)::BIGINT AS "at"'
    duckdb.sql(
        f"SELECT n AS id, {keys}, n % 12 AS month, (hash(n, 2) % 100000) / 100 AS amount, "
        "['new', 'sale', 'gift'][:n % 4] AS tags, {'x': n % 360, 'y': n % 90} AS place "
        f"FROM range({rows}) AS t(n)"
    ).write_parquet(str(folder / "events.parquet"))
    rates = duckdb.sql(f"SELECT {keys}, n / 7 AS rate FROM range(0, {rows}, 60) AS t(n)")
    rates.write_parquet(str(folder / "rates.parquet"))


if __name__ == "__main__":
    parser = arguments(__doc__, repeats=3)
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    options = parser.parse_args()
    folder = dataset(f"shapes-{options.rows}", lambda folder: generate(folder, options.rows))
    races = {
        f"`{job}`": race(
            [
                Contender(name, module("benchmarks.shapes.jobs", name, job, folder))
                for name in ("Wayang", "Polars")
            ],
            options.repeats,
        )
        for job in options.jobs
    }
    method = (
        f"{options.rows:,} rows from Parquet to Parquet. `map_batches` calls pandas, and `map_groups` Polars."
    )
    publish("shapes", f"{comparison(races, 'Wayang')} {method}", options.write)
