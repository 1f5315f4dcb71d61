"""A write's transaction in PostgreSQL."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError, PlanError, StorageError
from wayang_airflow.sql.dialects.postgres import text_literal
from wayang_airflow.storage.databases.names import quote
from wayang_airflow.storage.databases.postgres import catalog
from wayang_airflow.storage.databases.postgres.address import Address
from wayang_airflow.storage.databases.postgres.columns import PostgresColumn, for_transfer, item_of, received
from wayang_airflow.storage.databases.postgres.conditions import PostgresConditions
from wayang_airflow.storage.databases.postgres.literals import type_name
from wayang_airflow.storage.databases.postgres.rows import read_rows, table_key
from wayang_airflow.storage.databases.postgres.session import PostgresSession
from wayang_airflow.storage.databases.postgres.snapshot import MAY_IDLE
from wayang_airflow.storage.databases.transaction import ROW_ID, DatabaseTable, Selector, Transaction, as_json
from wayang_airflow.types.fitting import fit

_MICROSECOND_DIGITS = 6


class PostgresTransaction(Transaction[PostgresColumn]):
    row_id = "ctid"

    def __init__(self, env: JobEnvironment, address: Address, target: str) -> None:
        self.place = f"postgres://{address.place}"
        self._env, self.changed = env, set()
        self._session = PostgresSession(address, env.cancellation, f"writing {target}")
        self._numbers = itertools.count()
        # Whatever the server's default: after waiting for a lock we must see what its holder wrote.
        self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {MAY_IDLE}")

    def key(self, table: DatabaseTable[PostgresColumn]) -> str:
        return table_key(self._session, table.schema, table.name)

    def working_on(self, target: str) -> None:
        self._session.doing = f"writing {target}"

    def execute(self, sql: str) -> int:
        return self._session.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def text(self, value: str) -> str:
        return text_literal(value)

    def find(self, name: str) -> DatabaseTable[PostgresColumn] | None:
        relation = catalog.find_relation(self._session, name)
        if relation is None:
            return None
        columns = catalog.table_columns(self._session, relation)
        return DatabaseTable(relation.schema, relation.name, {column.name: column for column in columns})

    def design(self, name: str, schema: pa.Schema) -> DatabaseTable[PostgresColumn]:
        home = catalog.find_schema(self._session, name)
        if home is None:
            raise StorageError(
                f"There is no schema for the table {name} at {self._session.address.place}. "
                "Make it with CREATE SCHEMA, or name another."
            )
        for field in schema:
            catalog.check_name(field.name)
            if type_name(field.type) is None:
                raise PlanError(
                    f'PostgreSQL has no type for the column "{field.name}" ({field.type}, writing {name}). '
                    "Flatten it, or create the table yourself with a jsonb column."
                )
        columns = catalog.declared_columns(self._session, schema)
        return DatabaseTable(
            home, catalog.name_parts(name)[-1][0], {column.name: column for column in columns}
        )

    def create(self, table: DatabaseTable[PostgresColumn]) -> None:
        columns = ", ".join(f"{quote(name)} {column.declared}" for name, column in table.columns.items())
        self.execute(f"CREATE TABLE {table.sql} ({columns})")

    def fitted(self, table: DatabaseTable[PostgresColumn], batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [table.columns[name] for name in batch.schema.names]
        arrays = [_fit(a, c, _staged_type(c, a.type), table.name) for a, c in zip(batch.columns, columns)]
        return pa.RecordBatch.from_arrays(arrays, batch.schema.names)

    def is_verbatim(self, table: DatabaseTable[PostgresColumn], schema: pa.Schema) -> bool:
        columns = (table.columns[name] for name in schema.names)
        return all(
            column.is_verbatim and not (column.is_array and column.kind == "numeric") for column in columns
        )

    def stage(
        self, table: DatabaseTable[PostgresColumn], schema: pa.Schema, batches: Iterable[pa.RecordBatch]
    ) -> str:
        targets = [_staged_type(table.columns[field.name], field.type) for field in schema]
        return self._temporary(targets, (self.fitted(table, batch).columns for batch in batches))

    def _temporary(self, arrow_types: Sequence[pa.DataType], batches: Iterable[Sequence[pa.Array]]) -> str:
        name, names = f"wayang_stage_{next(self._numbers)}", [f"c{n}" for n in range(len(arrow_types))]
        columns = ", ".join(f"{column} {type_name(arrow)}" for column, arrow in zip(names, arrow_types))
        self.execute(f"CREATE TEMPORARY TABLE {name} ({columns}) ON COMMIT DROP")
        self._session.copy_into(name, (pa.RecordBatch.from_arrays(list(arrays), names) for arrays in batches))
        return f"pg_temp.{name}"

    def index(self, staged: str, columns: Sequence[str]) -> None:
        self.execute(f"ANALYZE {staged} ({', '.join(columns)})")

    def stored(self, column: PostgresColumn, staged: str) -> str:
        return f"CAST({staged} AS {column.sql_type})"

    def same(self, column: PostgresColumn, ours: str, staged: str, nulls: bool = False) -> str:
        return _same_or_null(self.stored(column, ours), staged) if nulls else f"{ours} = {staged}"

    def differs(self, pairs: Sequence[tuple[PostgresColumn, str, str]]) -> str:
        # By their bytes, since json has no equality, and citext's passes over a change.
        old = ", ".join(self.stored(column, ours) for column, ours, _ in pairs)
        new = ", ".join(staged for _, _, staged in pairs)
        return f"CAST(ROW({old}) AS record) *<> CAST(ROW({new}) AS record)"

    def declared_schema(self, table: DatabaseTable[PostgresColumn]) -> pa.Schema:
        return pa.schema(
            [(n, c.holding(c.item_type)) for n, c in table.columns.items() if c.item_type is not None]
        )

    def read(
        self,
        table: DatabaseTable[PostgresColumn],
        names: Sequence[str],
        *,
        source: str | None = None,
        selection: str | None = None,
        with_ids: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        columns = [table.columns[name] for name in names]
        return read_rows(self._session, source or table.sql, columns, selection, with_ids)

    def delete(self, table: DatabaseTable[PostgresColumn], rows: Iterable[pa.RecordBatch]) -> int:
        ids = self._temporary([pa.int64(), pa.string()], ([b[f"{ROW_ID}table"], b[ROW_ID]] for b in rows))
        return self.execute(
            f"DELETE FROM {table.sql} AS t USING {ids} AS s "
            "WHERE t.ctid = CAST(s.c1 AS tid) AND t.tableoid = CAST(s.c0 AS oid)"
        )

    def conditions(
        self, table: DatabaseTable[PostgresColumn], names: Sequence[str]
    ) -> tuple[pa.Schema, PostgresConditions]:
        found = catalog.arrow_types(
            self._session, table.sql, [table.columns[n] for n in names], self._env.warn
        )
        [(is_utf8,)] = self.rows("SELECT current_setting('server_encoding') = 'UTF8'")
        return pa.schema(found.items()), PostgresConditions(table.columns, found, is_utf8)

    def selecting(self, table: DatabaseTable[PostgresColumn], schema: pa.Schema, selector: Selector) -> str:
        values = [table.columns[f.name].value(f"t.{quote(f.name)}", f.type) for f in schema]
        values = [
            f'({sql} COLLATE "C")' if types.is_string(f.type) else sql for sql, f in zip(values, schema)
        ]
        query = f"SELECT DISTINCT {', '.join(map(for_transfer, values, schema.types))} FROM {table.sql} AS t"
        batches = (received(batch, schema, table.name) for batch in self._session.batches(query))
        chosen = self._temporary(schema.types, [batch.filter(selector(batch)).columns for batch in batches])
        self.execute(f"ANALYZE {chosen}")
        matches = " AND ".join(_same_or_null(sql, f"s.c{place}") for place, sql in enumerate(values))
        return f"EXISTS (SELECT 1 FROM {chosen} AS s WHERE {matches})"

    def lock(self, name: str) -> None:
        digest = hashlib.sha256(f"wayang:{catalog.name_parts(name)[-1][0].lower()}".encode()).digest()
        self.execute(f"SELECT pg_advisory_xact_lock({int.from_bytes(digest[:7], 'big')})")

    def guard(self, table: DatabaseTable[PostgresColumn], deletes: bool) -> None:
        # Readers go on; other programs' writers wait, so that none slips a row in between our statements.
        self.execute(f"LOCK TABLE {table.sql} IN SHARE ROW EXCLUSIVE MODE")
        dependents = self.rows(
            "SELECT conrelid::regclass::text FROM pg_catalog.pg_constraint "
            "WHERE confdeltype IN ('c', 'n', 'd') AND conrelid <> confrelid "
            f"AND confrelid = {text_literal(table.sql)}::regclass AND {deletes}"
        )
        for (dependent,) in dependents:
            if self.rows(f"SELECT 1 FROM {dependent} LIMIT 1"):
                raise StorageError(
                    f"Overwriting {table.name} would also delete or change rows of {dependent}, through its "
                    'foreign key. Nothing was changed. Use mode="upsert".'
                )

    def may_write(self, schema: str, name: str) -> bool:
        relation = catalog.find_relation(self._session, quote(schema, name))
        if relation is None:
            question = f"has_schema_privilege({text_literal(schema)}, 'CREATE')"
        else:
            rights = ("SELECT", "INSERT", "UPDATE", "DELETE")
            question = " AND ".join(
                f"has_table_privilege({relation.oid}::oid, '{right}')" for right in rights
            )
        return bool(self.rows(f"SELECT {question}")[0][0])

    def commit(self) -> None:
        # COMMIT alone would report success for a transaction that an error has already undone.
        self.execute("SELECT 1; COMMIT")

    def close(self) -> None:
        self._session.close()


def _same_or_null(left: str, right: str) -> str:
    # Unlike IS NOT DISTINCT FROM, this can be a hash join.
    return f"ARRAY[{left}] = ARRAY[{right}]"


def _staged_type(column: PostgresColumn, given: pa.DataType) -> pa.DataType:
    """The driver sends these types faithfully, and PostgreSQL casts them to the column's without loss."""
    item, declared = item_of(given), column.item_type
    if column.kind in ("numeric", "money"):
        if declared is None and (types.is_decimal(item) or types.is_integer(item)):
            declared = item if types.is_decimal(item) else pa.decimal128(20, 0)
        # The driver cannot send arrays of decimals, and a float means the number that it prints as.
        return column.holding(pa.string() if declared is None or column.is_array else declared)
    if column.kind == "interval" and not column.is_array:
        is_known = types.is_string(given) or types.is_interval(given)
        return given if is_known else pa.duration("us")
    return column.holding(declared)


def _fit(values: pa.Array, column: PostgresColumn, target: pa.DataType, table: str) -> pa.Array:
    given = item_of(values.type)
    if column.kind in ("json", "jsonb") and not column.is_array and types.is_nested(values.type):
        values = as_json(values)
    elif column.kind in ("numeric", "money") and types.is_string(item_of(target)):
        if column.item_type is not None:
            values = fit(values, column.holding(column.item_type), column.name, table)
        if types.is_decimal(given) or types.is_floating(given) or types.is_integer(given):
            values = values.cast(pa.list_(pa.string()) if types.is_list(values.type) else pa.string())
    values = fit(values, target, column.name, table)
    if column.kind in ("time", "timestamp", "timestamptz") and 0 <= column.modifier < _MICROSECOND_DIGITS:
        _check_fraction(values.flatten() if column.is_array else values, column, table)
    return values


def _check_fraction(values: pa.Array, column: PostgresColumn, table: str) -> None:
    import pyarrow.compute as pc

    step = 10 ** (_MICROSECOND_DIGITS - column.modifier)
    finer = values.filter(pc.not_equal(pc.floor_temporal(values, step, "microsecond"), values))
    if len(finer):
        raise DataError(
            f'The column "{column.name}" of {table} is {column.declared}, which would round a value. '
            "Truncate the values first, or widen the column."
        ).about(finer[0].as_py())
