"""Reads any other database through the DbApiHook of its Airflow provider."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core import privacy, secrets
from wayang_airflow.core.connections import Connection
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError, PlanError, StorageError, WayangError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.expressions.nodes import Expr
from wayang_airflow.plan.operators import AsRecords, Hints, Read
from wayang_airflow.plan.sources import OpenSource, Scan, Split
from wayang_airflow.plan.tabulation import Tabulator
from wayang_airflow.storage.databases.names import check_columns, check_distinct, split_table_name
from wayang_airflow.types.batches import Pace, estimate_size
from wayang_airflow.types.elements import Composite, records_of
from wayang_airflow.types.record_type import RecordType
from wayang_airflow.types.widening import conform

if TYPE_CHECKING:
    from wayang_airflow.storage.databases.source import TableSource

_ROWS_AT_ONCE = 65_536
_PLAIN_NAME = re.compile(r"[^\W\d][\w$]*")


@dataclass(eq=False)
class FetchedSplit(Split):
    path: str
    schema: pa.Schema
    target: str
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(self.path) as file:
            for batch in pa.ipc.open_stream(file):
                yield conform(batch, self.schema, f"reading {self.target}")


class HookRows(OpenSource):
    """DB-API drivers share no names for types, so the rows go to disk first, and their values tell."""

    type: Composite

    def __init__(self, env: JobEnvironment, connection: Connection, source: TableSource) -> None:
        self.target = source.target
        self._env = env
        self._files: list[str] = []
        self._count = 0
        try:
            hook = _hook_for(env, connection)
            with closing(hook.get_conn()) as database, closing(database.cursor()) as cursor:
                # DB-API has no standard way to stop a query; these are the usual ones.
                stops = (
                    getattr(owner, name, None)
                    for owner in (cursor, database)
                    for name in ("cancel", "interrupt")
                )
                with env.cancellation.interrupting(next(filter(None, stops), lambda: None)):
                    cursor.execute(source.query or _select(hook, source))
                    self.type = self._fetch(cursor, source)
        except WayangError:
            raise
        except Exception as error:  # Each driver has its own classes of errors.
            env.cancellation.check()
            said = secrets.redact(str(error))
            # DB-API gives each driver a class of this name, for a value that the database cannot compute.
            is_about_data = any(cls.__name__ == "DataError" for cls in type(error).__mro__)
            raise StorageError(
                f'The {connection.conn_type} database of connection "{connection.conn_id}" failed '
                f"while reading {self.target}: {type(error).__name__}: "
                + (privacy.without_values(said) if is_about_data else said)
            ).about(said if is_about_data else None) from None

    def _fetch(self, cursor: Any, source: TableSource) -> Composite:
        if not cursor.description:
            raise PlanError("The query of a TableSource must be a SELECT, but this one gave no columns.")
        names = [str(column[0]) for column in cursor.description]
        if source.table and source.columns:
            names = list(source.columns)  # Some databases answer in upper case.
        check_distinct(names, self.target)
        check_columns(source.columns or (), names, self.target)
        wanted = list(source.columns or names)
        places = [names.index(name) for name in wanted]
        hints = Hints(kind=source.kind, origin=self.target)
        tabulator = Tabulator(
            AsRecords(source=Read(source=source), record_type=RecordType(*wanted), hints=hints)
        )
        layouts = []
        pace = Pace(_ROWS_AT_ONCE)
        while rows := cursor.fetchmany(pace.rows):
            pace.saw(len(rows), estimate_size(rows))
            self._env.cancellation.check()
            values = (list(row.values()) if isinstance(row, dict) else row for row in rows)
            batch, layout = tabulator.tabulate(
                [tuple(_plain(row[place]) for place in places) for row in values]
            )
            layouts.append(layout)
            self._keep(batch)
        return records_of(tabulator.merge(layouts).schema)

    def _keep(self, batch: pa.RecordBatch) -> None:
        path = os.path.join(self._env.scratch_directory(), f"{uuid.uuid4().hex}.arrow")
        with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write_batch(batch)
        self._files.append(path)
        self._count += batch.num_rows

    def scan(self, columns: Sequence[str] | None, conditions: Sequence[Expr]) -> Scan:
        type = self.type if columns is None else self.type.select(columns)
        splits = [FetchedSplit(path, type.schema, self.target, os.path.getsize(path)) for path in self._files]
        size = sum(split.size for split in splits)
        return Scan(type, splits, Interval.of_exactly(self._count), size, local_files=True)


def _hook_for(env: JobEnvironment, connection: Connection) -> Any:
    hook = env.connections.provider_hook and env.connections.provider_hook(connection.conn_id)
    if not (hasattr(hook, "get_conn") and hasattr(hook, "get_records")):
        raise ConfigurationError(
            f'Connection "{connection.conn_id}" is of type "{connection.conn_type}". Besides "postgres" and '
            '"sqlite", read_table needs a DbApiHook for it: run in Airflow, with its provider installed.'
        )
    return hook


def _select(hook: Any, source: TableSource) -> str:
    table = ".".join(_identifier(hook, *part) for part in split_table_name(source.table or ""))
    columns = ", ".join(_identifier(hook, name) for name in source.columns or ()) or "*"
    return f"SELECT {columns} FROM {table}"


def _identifier(hook: Any, name: str, quoted: bool = False) -> str:
    """Plain names stay bare, so that each database folds their case as its users expect."""
    if (
        not quoted
        and _PLAIN_NAME.fullmatch(name)
        and name.casefold() not in getattr(hook, "reserved_words", ())
    ):
        return name
    pattern = getattr(hook, "escape_word_format", '"{}"')
    if "\\" in name or any(mark in name for mark in pattern.format("")):
        raise PlanError(f"The name {name!r} cannot be quoted for every database. Use TableSource(query=...).")
    return str(pattern.format(name))


def _plain(value: Any) -> Any:
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, memoryview | bytearray):
        return bytes(value)
    return json.dumps(value, default=str) if isinstance(value, dict) else value
