"""What a contender wrote, as a count and a checksum of whole rows, whatever their order."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import duckdb

from benchmarks.etl.common import TABLE

_NUMBERS = ("integer", "bigint", "ubigint", "decimal", "double")


def digest(target: Path, source: Path) -> list[Any]:
    rows = _rows(target, source)
    # Contenders choose different types for the same numbers.
    columns = [
        f'"{name}"::DOUBLE' if kind.id in _NUMBERS else f'"{name}"'
        for name, kind in sorted(zip(rows.columns, rows.types), key=lambda column: column[0])
    ]
    return [sorted(rows.columns), *rows.aggregate(f"count(*), sum(hash({', '.join(columns)}))").fetchall()[0]]


def _rows(target: Path, source: Path) -> Any:
    """Text is read with the types of the Parquet `source` that it was made from."""
    if target.suffix in (".csv", ".jsonl"):
        original = duckdb.read_parquet(str(source))
        types = dict(zip(original.columns, map(str, original.types)))
        if target.suffix == ".jsonl":
            return duckdb.read_json(str(target), columns=types)
        # We put a ' before text that a spreadsheet would run, and the peers do not.
        plain = (f"ltrim({n}, chr(39)) AS {n}" if kind == "VARCHAR" else n for n, kind in types.items())
        return duckdb.read_csv(str(target), header=True, columns=types).select(", ".join(plain))
    return duckdb.read_parquet(_parquet_files(target))


def _parquet_files(target: Path) -> list[str]:
    if target.suffix == ".iceberg":
        from benchmarks.etl.peers import iceberg_catalog

        tasks = iceberg_catalog(target).load_table(TABLE).scan().plan_files()
        return [task.file.file_path.removeprefix("file://") for task in tasks]
    if target.suffix == ".delta":
        from deltalake import DeltaTable

        return DeltaTable(target).file_uris()
    return [str(target)] if target.is_file() else [str(path) for path in target.rglob("*.parquet")]
