"""Reads a PostgreSQL table or query."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import NotFoundError, PlanError, suggest
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.sources import ColumnStatistics, OpenSource, Scan, Split
from wayang_airflow.sql.dialects.postgres import text_literal
from wayang_airflow.storage.databases.names import as_subquery, check_columns, quote
from wayang_airflow.storage.databases.postgres import catalog
from wayang_airflow.storage.databases.postgres.address import Address
from wayang_airflow.storage.databases.postgres.columns import for_transfer, received
from wayang_airflow.storage.databases.postgres.conditions import PostgresConditions
from wayang_airflow.storage.databases.postgres.rows import note_reads
from wayang_airflow.storage.databases.postgres.snapshot import Snapshot, shared_snapshot
from wayang_airflow.types.elements import Composite, records_of

if TYPE_CHECKING:
    from wayang_airflow.storage.databases.source import TableSource

#: What sending rows takes, on top of finding them.
NS_PER_ROW, NS_PER_VALUE, NS_PER_BYTE = 120, 50, 3
SPLIT_BYTES = 32 << 20
# Each split that is being read takes one of the server's connections.
_MOST_SPLITS = 16
_HAS_PAGE_RANGES = 140000
# For the planner's own unit, in which a stored row costs about 0.02.
_MS_PER_COST = 0.003
# Each split logs in, and the driver reads the catalog of types.
_CONNECTING_MS = 45


@dataclass(eq=False)
class QuerySplit(Split):
    snapshot: Snapshot
    query: str
    schema: pa.Schema
    target: str
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        for batch in self.snapshot.batches(self.query, f"reading {self.target}"):
            yield received(batch, self.schema, self.target)


class PostgresRows(OpenSource):
    type: Composite

    def __init__(self, env: JobEnvironment, address: Address, source: TableSource) -> None:
        self.target = source.target
        self.reading = shared_snapshot(env, address, f"reading {self.target}")
        session = self.reading.session
        session.doing = f"reading {self.target}"
        self._relation = None if source.table is None else self._find(source.table)
        if self._relation is None:
            self._rows = as_subquery(source.query or "")
            listed = catalog.query_columns(session, self._rows, self.target)
        else:
            self._rows = self._relation.sql
            listed = catalog.table_columns(session, self._relation)
        if not listed:
            raise PlanError(f"There are no columns in {self.target}. Read something that has at least one.")
        columns = {column.name: column for column in listed}
        check_columns(source.columns or (), list(columns), self.target)
        wanted = [columns[name] for name in source.columns or columns]
        types = catalog.arrow_types(session, self._rows, wanted, env.warn)
        self.type = records_of(types.items())
        self._conditions = PostgresConditions(columns, types, self.reading.is_utf8)
        self._pages = 0
        self._statistics: dict[str, ColumnStatistics] = {}
        self._estimates: dict[str, catalog.Estimate] = {}
        if self._relation is not None:
            self._measure(self._relation)
        note_reads(env, session)

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        type = self.type if columns is None else self.type.select(columns)
        pushed = self._conditions.keeping(conditions)
        rows, width, cost = self._plan(f"SELECT {', '.join(self.values(type))} {self._from(pushed)}")
        size = int(rows * (width + 4 * len(type.names)))
        values = ", ".join(map(for_transfer, self.values(type), type.schema.types))
        parts = self._parts(size)
        splits = [
            QuerySplit(
                self.reading.snapshot,
                f"SELECT {values} {self._from([*pushed, *part])}",
                type.schema,
                self.target,
                size // len(parts),
            )
            for part in parts
        ]
        sending_ns = rows * (NS_PER_ROW + NS_PER_VALUE * len(type.names)) + size * NS_PER_BYTE
        spread = 1.2 if self._statistics and not pushed else 4
        return Scan(
            type,
            splits,
            Interval(rows / spread, rows * spread, 0.9 if self._statistics else 0.5),
            size,
            fetch_ms=len(splits) * _CONNECTING_MS + cost * _MS_PER_COST + sending_ns / 1e6,
            remote=True,
            statistics=self._statistics,
            details={
                "database": f"postgres://{self.reading.snapshot.address.place}",
                "pushed_conditions": len(pushed),
            },
        )

    def values(self, type: Composite) -> list[str]:
        """These columns as SQL, over the rows that `from_clause` gives."""
        return [self._conditions.value(name) for name in type.names]

    def from_clause(self, conditions: Sequence[Expr], sql_conditions: Sequence[str] = ()) -> str:
        """Its alias is `t`. `conditions` are hints, as for `scan`; the user's `sql_conditions` are not."""
        rows, alias = self._rows, quote(self._relation.name if self._relation else "t")
        for place, sql in enumerate(sql_conditions, 1):
            # A later condition must not fail on a row that this one removes.
            barrier = " OFFSET 0" if place < len(sql_conditions) else ""
            rows = f"(SELECT * FROM {rows} AS {alias} WHERE {as_subquery(sql)}{barrier})"
        return self._from(self._conditions.keeping(conditions), rows)

    def scan_ms(self, conditions: Sequence[Expr]) -> float:
        """The server's time to find the rows, before any is sent."""
        return self._plan(f"SELECT {self.from_clause(conditions)}").cost * _MS_PER_COST

    def _plan(self, query: str) -> catalog.Estimate:
        if query not in self._estimates:
            self.reading.session.doing = f"reading {self.target}"
            self._estimates[query] = catalog.estimate(self.reading.session, query)
        return self._estimates[query]

    def _from(self, conditions: Sequence[str], rows: str | None = None) -> str:
        return f"FROM {rows or self._rows} AS t" + (
            f" WHERE {' AND '.join(conditions)}" if conditions else ""
        )

    def _find(self, table: str) -> catalog.PostgresRelation:
        session = self.reading.session
        relation = catalog.find_relation(session, table)
        if relation is None:
            raise NotFoundError(
                f'There is no table "{table}" in PostgreSQL at {session.address.place} (connection '
                f'"{session.address.conn_id}"). {suggest(table, catalog.relation_names(session))}'
            )
        return relation

    def _measure(self, relation: catalog.PostgresRelation) -> None:
        session = self.reading.session
        if relation.is_stored and self.reading.version >= _HAS_PAGE_RANGES:
            [(self._pages,)] = session.rows(
                f"SELECT pg_relation_size({relation.oid}) / current_setting('block_size')::int"
            )
        rows = self._plan(f"SELECT {self._from([])}").rows
        for name, nulls, distinct in session.rows(
            "SELECT attname::text, null_frac, n_distinct FROM pg_catalog.pg_stats "
            f"WHERE schemaname = {text_literal(relation.schema)} "
            f"AND tablename = {text_literal(relation.name)}"
        ):
            # A negative count is a share of the rows.
            count = -distinct * rows if distinct < 0 else distinct or None
            self._statistics[name] = ColumnStatistics(null_share=nulls, distinct=count)

    def _parts(self, size: int) -> list[list[str]]:
        """Ranges of pages. The shared snapshot keeps each row in exactly one of them."""
        count = max(1, min(math.ceil(size / SPLIT_BYTES), _MOST_SPLITS, self._pages))
        cuts = [f"'({self._pages * part // count},0)'" for part in range(1, count)]
        starts = [[], *([f"t.ctid >= {cut}"] for cut in cuts)]
        ends = [*([f"t.ctid < {cut}"] for cut in cuts), []]
        return [start + end for start, end in zip(starts, ends)]
