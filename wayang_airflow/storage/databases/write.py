"""One write to a database table. `prepare` does all of it in an open transaction, and `commit` ends that."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import DataError, PlanError, StorageError, suggest
from wayang_airflow.expressions.binder import bind_condition
from wayang_airflow.expressions.nodes import Expr, columns_of
from wayang_airflow.plan.sinks import PendingWrite, Writer
from wayang_airflow.storage.databases.ledger import Ledger
from wayang_airflow.storage.databases.names import check_columns
from wayang_airflow.storage.databases.staged import StagedRows
from wayang_airflow.storage.databases.transaction import Table, Transaction
from wayang_airflow.storage.databases.values import fit
from wayang_airflow.storage.empty_input import skips_creating
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.types.elements import records_of
from wayang_airflow.types.widening import common_type

log = logging.getLogger("wayang_airflow")

_ROWS_AT_ONCE = 65_536


class TableWrite(PendingWrite, Writer):
    # A transaction lives in one connection.
    on_driver = True

    def __init__(
        self, env: JobEnvironment, db: Transaction[Any], target: str, mode: WriteMode, schema: pa.Schema
    ) -> None:
        self.writer = self
        self._env, self._db, self._target, self._mode, self._schema = env, db, target, mode, schema
        self._staged: StagedRows | None = None
        self._has_begun_changes = False
        self._replaced = 0
        db.working_on(target)
        found = db.find(target)
        self._table = found or db.design(target, schema)
        self._is_new = found is None
        # Empty input that no function has given a shape says nothing about its columns.
        self._is_shapeless = all(pa.types.is_null(arrow) for arrow in schema.types)
        if not self._is_shapeless:
            self._check_columns()

    def _check_columns(self) -> None:
        names, mode = self._schema.names, self._mode
        for name in names:
            if name not in self._table.columns:
                raise PlanError(
                    f'The table {self._target} has no column "{name}". {suggest(name, self._table.columns)} '
                    "Drop it from the rows, or add it with ALTER TABLE."
                )
        check_columns([*mode.keys, *mode.partition_by], names, f"the rows for {self._target}")
        if mode.where is not None:
            check_columns(sorted(columns_of(mode.where)), list(self._table.columns), self._target)

    def write(self, batches: Iterable[pa.RecordBatch]) -> int:
        filled = (batch for batch in batches if batch.num_rows)
        first = next(filled, None)
        if first is None:
            return 0
        self._check_columns()
        self._db.working_on(self._target)
        sizes: list[int] = []

        def checked() -> Iterator[pa.RecordBatch]:
            where = self._where_for_new_rows()
            for batch in itertools.chain([first], filled):
                if where is not None:
                    self._check_inside(batch, *where)
                sizes.append(batch.num_rows)
                for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
                    yield batch.slice(start, _ROWS_AT_ONCE)

        sql = self._db.stage(self._table, self._schema, checked())
        self._staged = StagedRows(self._db, self._table, sql, self._schema.names, sum(sizes))
        return sum(sizes)

    def _bind(self, schema: pa.Schema) -> Expr:
        assert self._mode.where is not None
        return bind_condition(self._mode.where, records_of(schema), f"where, writing {self._target}")

    def _matches(self, batch: pa.RecordBatch, where: Expr) -> pa.Array:
        return self._env.evaluate(batch, where).fill_null(False)

    def _where_names(self) -> list[str]:
        assert self._mode.where is not None
        return sorted(columns_of(self._mode.where)) or list(self._table.columns)[:1]

    def _where_for_new_rows(self) -> tuple[pa.Schema, Expr] | None:
        """`where` over the values as the table will hold them: text may become a date there."""
        if self._mode.where is None:
            return None
        given = dict(zip(self._schema.names, self._schema.types))
        names = self._where_names()
        if self._is_new:
            schema = pa.schema([(name, given[name]) for name in names])
        else:
            theirs, _ = self._db.conditions(self._table, names)
            wider = [common_type(field.type, given.get(field.name, pa.null())) for field in theirs]
            schema = pa.schema([(f.name, f.type if t is None else t) for f, t in zip(theirs, wider)])
        return schema, self._bind(schema)

    def _check_inside(self, batch: pa.RecordBatch, schema: pa.Schema, where: Expr) -> None:
        given = dict(zip(batch.schema.names, batch.columns))
        absent = pa.nulls(batch.num_rows)
        columns = [fit(given.get(f.name, absent), f.type, f.name, self._target) for f in schema]
        values = pa.RecordBatch.from_arrays(columns, schema=schema)
        inside = self._matches(values, where)
        if inside.true_count < len(inside):
            [row] = values.slice(inside.to_pylist().index(False), 1).to_pylist()
            shown = ", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items())
            raise DataError(
                f"A new row for {self._target} is outside where ({shown}), so a rerun could not replace it. "
                "Nothing was changed. Filter the rows, or widen where."
            )

    def prepare(self, reports: Sequence[Any]) -> None:
        db, mode, staged = self._db, self._mode, self._staged
        db.working_on(self._target)
        self._has_begun_changes = True
        if mode.name == "overwrite_partitions" and staged is None:
            self._env.warn(f"There are no rows for {self._target}, so overwrite_partitions changed nothing.")
        db.lock(self._target)
        table = self._locked_table()
        if table is None:
            return
        ledger = Ledger(self._env, db, table, is_needed=mode.name == "append" and bool(self._env.run_key))
        if mode.name != "append":
            ledger.check_attempt()
            db.guard(table, deletes=mode.name != "upsert")
        is_empty = (
            not db.rows(f"SELECT 1 FROM {table.sql} LIMIT 1") if ledger.is_kept or not staged else False
        )
        if is_empty:
            ledger.note_emptied()
        if mode.name == "append":
            if ledger.record_append(staged):
                if staged:
                    staged.insert()
            elif staged:
                log.info(
                    "This is a rerun: another attempt already appended these rows to %s, so none is added.",
                    self._target,
                )
            return
        if mode.name == "upsert":
            self._replaced = staged.upsert(mode.keys) if staged else 0
        else:
            self._replaced = 0 if is_empty else self._delete(table, ledger)
            if staged:
                staged.insert()
        ledger.record_change()

    def _locked_table(self) -> Table[Any] | None:
        """The table, which somebody may have made or changed while the rows were staged."""
        table = self._db.find(self._target)
        if table is None and self._is_new:
            if self._is_shapeless and self._staged is None:
                self._env.warn(
                    f"{self._target} was not created: there are no rows, and their columns are unknown."
                )
                return None
            if self._staged is None and skips_creating(self._target, self._env):
                return None
            self._db.create(self._table)
            return self._table
        names = self._staged.names if self._staged else ()
        if table is None or any(table.columns.get(name) != self._table.columns[name] for name in names):
            raise StorageError(
                f"The table {self._target} was created, dropped or altered while its rows were being staged. "
                "Nothing was changed. Run the task again."
            )
        return table

    def _delete(self, table: Table[Any], ledger: Ledger) -> int:
        # DELETE rather than TRUNCATE, which would block readers and show running ones an empty table.
        db, mode, staged = self._db, self._mode, self._staged
        if mode.replaces_everything:
            if staged is None and not mode.allow_empty:
                raise DataError(
                    f"Overwriting {self._target} with no rows would empty it. "
                    "Pass allow_empty=True if that is meant."
                )
            ledger.note_emptied()
            return db.execute(f"DELETE FROM {table.sql}")
        if mode.where is None:
            deleted = staged.delete_partitions(mode.partition_by) if staged else 0
        else:
            deleted = db.execute(f"DELETE FROM {table.sql} AS t WHERE {self._where_sql(table)}")
        if deleted:
            ledger.note_overwritten()
        return deleted

    def _where_sql(self, table: Table[Any]) -> str:
        """What the database cannot say with our meaning is worked out here, on the distinct values."""
        check_columns(self._where_names(), list(table.columns), self._target)
        schema, conditions = self._db.conditions(table, self._where_names())
        where = self._bind(schema)
        selection = conditions.exact(where)
        if selection is None:
            selection = self._db.selecting(table, schema, lambda batch: self._matches(batch, where))
        return " AND ".join(dict.fromkeys([*conditions.keeping([where]), selection]))

    def commit(self) -> dict[str, Any]:
        if not self._db.is_committed:
            self._env.cancellation.check()
            self._db.working_on(self._target)
            self._db.commit()
            self._db.is_committed = True
        return {
            "target": self._target,
            "rows": self._staged.count if self._staged else 0,
            "mode": self._mode.name,
            "replaced_rows": self._replaced,
            "database": self._db.place,
        }

    def abort(self) -> None:
        """Rows that were only staged go when the job ends; its other sinks still need the connection."""
        if self._has_begun_changes:
            self._db.close()
