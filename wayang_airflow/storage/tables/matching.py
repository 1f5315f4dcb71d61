"""Finds the rows whose key is among given keys, by a join in DuckDB."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.types.arrays import counting


class KeyIndex:
    """Keys of one or more columns, numbered in the order given. NULL matches NULL.

    `settings` are DuckDB's, for the memory limit and the folder to spill to.
    """

    def __init__(
        self, schema: pa.Schema, keys: Iterable[pa.Table], settings: Mapping[str, Any] | None = None
    ) -> None:
        import duckdb

        self.count = 0
        self._names = [f"k{position}" for position in range(len(schema))]
        defaults: dict[str, Any] = {"threads": 1, "temp_directory": "", "autoinstall_known_extensions": False}
        self._database = duckdb.connect(config={**defaults, **(settings or {})})
        try:
            # DuckDB takes an Arrow table for one row, and would build its hash table on the wrong side.
            self._database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
            self._query("CREATE TABLE keys AS FROM given", schema.empty_table())
            for table in keys:
                self._query("INSERT INTO keys FROM given", table, first=self.count)
                self.count += table.num_rows
        except BaseException:
            self.close()
            raise

    def find(self, rows: pa.Table) -> pa.Table:
        """For each match, the `row` of `rows` and the number of its `key`, in the order of the rows."""
        same = " AND ".join(f"given.{name} IS NOT DISTINCT FROM keys.{name}" for name in self._names)
        return self._query(
            f"SELECT given.n AS row, keys.n AS key FROM given JOIN keys ON {same} ORDER BY 1", rows
        )

    def contains(self, rows: pa.Table) -> pa.Array:
        return pc.is_in(counting(0, rows.num_rows), value_set=self.find(rows)["row"].combine_chunks())

    def interrupt(self) -> None:
        self._database.interrupt()

    def close(self) -> None:
        self._database.close()

    def _query(self, sql: str, rows: pa.Table, first: int = 0) -> pa.Table:
        numbers = counting(first, first + rows.num_rows)
        self._database.register("given", pa.table([*rows.columns, numbers], names=[*self._names, "n"]))
        try:
            result = self._database.sql(sql)
            return None if result is None else result.to_arrow_table()
        finally:
            self._database.unregister("given")
