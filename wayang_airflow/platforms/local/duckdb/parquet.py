"""A scan as a call of DuckDB's own Parquet reader."""

from __future__ import annotations

import pyarrow as pa

from wayang_airflow.plan.sources import Scan
from wayang_airflow.sql.dialects.duckdb import DUCKDB, held_as, quoted

# DuckDB takes every path for a glob, and has no way to escape all of these.
_GLOB_SIGNS = frozenset("*?[\\")
_OPTIONS = "can_have_nan = true, hive_partitioning = false"
_FEW_FILES, _LARGE_FILE_BYTES = 32, 1 << 20


def is_quick_in_arrow(scan: Scan) -> bool:
    """Whether rows that no query needs are better read by the splits, which cost more only for each file."""
    return not scan.remote and scan.files_read <= max(_FEW_FILES, scan.size // _LARGE_FILE_BYTES)


def native_select(scan: Scan) -> str | None:
    """A SELECT of the scan's leaves, or None where only its splits read it faithfully."""
    native = scan.native
    if native is None or not native.paths or any(_GLOB_SIGNS.intersection(path) for path in native.paths):
        return None
    stored = [field for field in scan.type.schema if field.name not in native.constants]
    if any(_changes_on_the_way(field.type) for field in scan.type.schema):
        return None
    source = f"[{', '.join(map(DUCKDB.text, native.paths))}], {_OPTIONS}"
    names = {field.name: quoted(field.name) for field in stored}
    if len(native.paths) > 1:
        # Otherwise every file is narrowed to the types of the first. The new names cannot hide `file_index`.
        names = {field.name: f"f{index}" for index, field in enumerate(stored)}
        wanted = [(field.name, names[field.name], DUCKDB.type_name(field.type)) for field in stored]
        entries = (
            f"{DUCKDB.text(name)}: {{name: '{alias}', type: {DUCKDB.text(type)}, default_value: NULL}}"
            for name, alias, type in wanted or [("wayang: no column", "f", "BOOLEAN")]
        )
        source += f", schema = MAP {{{', '.join(entries)}}}"
    items = (
        f"CAST({names.get(field.name) or _constant(native.constants[field.name], field.type)} "
        f"AS {DUCKDB.type_name(field.type)}) AS c{index}"
        for index, field in enumerate(scan.type.schema)
    )
    return f"SELECT {', '.join(items)} FROM read_parquet({source})"


def _changes_on_the_way(arrow: pa.DataType) -> bool:
    """Whether a cast in DuckDB would not give what we hold this type as."""
    is_zoned_ns = pa.types.is_timestamp(arrow) and arrow.tz and held_as(arrow).tz is None
    return bool(is_zoned_ns or pa.types.is_duration(arrow))


def _constant(values: pa.Array, arrow: pa.DataType) -> str:
    literals = [DUCKDB.literal(value, arrow) for value in values.to_pylist()]
    if len(set(literals)) == 1:
        return literals[0]
    return f"[{', '.join(literals)}][CAST(file_index AS BIGINT) + 1]"
