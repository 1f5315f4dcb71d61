"""What the jobs write to. Each target has a reader that shares no code with our sinks."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import sqlite3
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.io.pyarrow import PyArrowFileIO

from benchmarks.faults.places import Servers
from tests.storage.write.targets import TABLE_MODES, hive_records, visible
from wayang_airflow import Configuration, PlanBuilder, WayangContext
from wayang_airflow.storage.stores import MissingFile

COLUMNS = ("id", "part", "value")
#: Those columns, and for a version in a history its `valid_to`.
Row = tuple[Any, ...]


def _rows(records: Iterable[dict]) -> list[Row]:
    return [
        (int(r["id"]), r["part"], r["value"], *([r["valid_to"] or ""] if "valid_to" in r else []))
        for r in records
    ]


def _fetched_rows(cursor: Any) -> list[Row]:
    names = [column[0] for column in cursor.description]
    return _rows(dict(zip(names, values)) for values in cursor.fetchall())


class Target:
    title: str
    method: str
    modes: tuple[str, ...] = TABLE_MODES

    def __init__(self, servers: Servers, place: str) -> None:
        self.servers, self.place = servers, servers.place(place)
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.connections = dict(self.place.connections)
        self.arguments: tuple = (f"{self.place.url}/{self.name}",)

    def options(self, mode: str) -> dict:
        return {"mode": mode, "partition_by": ["part"], **({"keys": ["id"]} if mode == "upsert" else {})}

    def read(self) -> list[Row]:
        """No rows, if it does not exist yet."""
        raise NotImplementedError

    def poll(self) -> list[Row] | None:
        """Read while a write may be under way. None if the reader was told to try again."""
        return self.read()

    def litter(self) -> list[str]:
        """The files that failed attempts left behind."""
        return []


class CsvFile(Target):
    title, method, modes = "CSV file", "write_csv", ("overwrite",)

    def __init__(self, servers: Servers, place: str) -> None:
        super().__init__(servers, place)
        self.key = f"{self.name}/rows.csv"
        self.arguments = (f"{self.place.url}/{self.key}",)

    def options(self, mode: str) -> dict:
        return {"overwrite": True}

    def read(self) -> list[Row]:
        data = self.place.get(self.key)
        assert data != b"", "The file is empty."
        return _rows(csv.DictReader(io.StringIO((data or b"").decode())))

    def litter(self) -> list[str]:
        return [key for key in self.place.keys(self.name) if key != self.key and not key.endswith(".receipt")]


class ParquetFolder(Target):
    title, method, modes = "Parquet folder", "write_parquet", Target.modes[:3]

    def read(self) -> list[Row]:
        keys = visible(self.place.keys(self.name))
        return _rows(record for key in keys for record in hive_records(key, self.place.get(key)))

    def poll(self) -> list[Row] | None:
        """A folder changes atomically only for our own reader."""
        settings = Configuration({"wayang.core.platforms": "local"})
        with WayangContext(settings, self.place.direct) as context, contextlib.suppress(MissingFile):
            found = PlanBuilder(context).read_parquet(*self.arguments, missing_ok=True).to_arrow()
            return _rows(found.to_pylist())
        return None

    def litter(self) -> list[str]:
        return [key for key in self.place.keys(self.name) if "/staged/" in key or key.endswith(".draft")]


class Table(Target):
    """A table's files never change, so those on a store are fetched once and read from the disk."""

    def fetched(self, key: str) -> Path:
        if self.place.name == "disk":
            return Path(self.place.url, key)
        path = self.servers.subfolder("fetched") / key
        if not path.exists():
            data = self.place.get(key)
            assert data is not None, f"The table needs {key}, which is not there."
            path.parent.mkdir(parents=True, exist_ok=True)
            # Two readers may fetch it at once, and neither may see the other's half.
            draft = self.servers.subfolder("fetched") / uuid.uuid4().hex
            draft.write_bytes(data)
            draft.replace(path)
        return path

    def unnamed(self, folder: str, named: Iterable[str]) -> list[str]:
        names = {path.rpartition("/")[2] for path in named}
        ours = (key for key in self.place.keys(folder) if "w1-" in key and "/metadata/" not in key)
        return [key for key in ours if key.rpartition("/")[2] not in names]


class Delta(Table):
    title, method = "Delta", "write_delta_table"

    def _log(self) -> list[Path]:
        keys = sorted(self.place.keys(f"{self.name}/_delta_log"))
        return [self.fetched(key) for key in keys if key.endswith(".json") and "/." not in key]

    def _added(self, log: list[Path]) -> list[str]:
        actions = (json.loads(line) for path in log for line in path.read_text().splitlines())
        return [unquote(action["add"]["path"]) for action in actions if "add" in action]

    def read(self) -> list[Row]:
        import deltalake

        if not (log := self._log()):
            return []
        for path in self._added(log):
            self.fetched(f"{self.name}/{path}")
        return _rows(pa.table(deltalake.DeltaTable(log[0].parents[1]).scan()).to_pylist())

    def litter(self) -> list[str]:
        return self.unnamed(self.name, self._added(self._log()))


class Fetching(PyArrowFileIO):
    def new_input(self, location: str) -> Any:
        if not location.startswith("file:"):
            location = str(self.properties["target"].fetched(location.split("/", 3)[3]))
        return super().new_input(location)


class Iceberg(Table):
    title, method = "Iceberg", "write_iceberg_table"

    def __init__(self, servers: Servers, place: str) -> None:
        super().__init__(servers, place)
        self.arguments = ("warehouse", f"{self.name}.t")
        direct, proxied = self._catalog_properties()
        self.connections["warehouse"] = {"conn_type": "iceberg", "extra": proxied}
        self._catalog = load_catalog("warehouse", **direct, **{"py-io-impl": f"{__name__}.Fetching"})
        self._catalog.properties["target"] = self
        servers.callback(self._catalog.close)

    def _catalog_properties(self) -> tuple[dict, dict]:
        if self.place.name == "rest":
            return self.place.catalog, self.place.proxied_catalog
        uri = f"sqlite:///{self.servers.folder}/{self.name}.db?timeout=60"
        return {"type": "sql", "uri": uri}, {"type": "sql", "uri": uri, "warehouse": self.place.url}

    def _load(self) -> Any:
        with contextlib.suppress(NoSuchTableError, NoSuchNamespaceError):
            return self._catalog.load_table(self.arguments[1])
        return None

    def read(self) -> list[Row]:
        table = self._load()
        return _rows(table.scan().to_arrow().to_pylist()) if table else []

    def litter(self) -> list[str]:
        table = self._load()
        manifests = {m.manifest_path: m for s in table.snapshots() for m in s.manifests(table.io)}
        entries = (e for m in manifests.values() for e in m.fetch_manifest_entry(table.io))
        folder = self.name if self.place.name == "disk" else table.location().split("/", 3)[3]
        return self.unnamed(folder, (entry.data_file.file_path for entry in entries))


class IcebergInPostgres(Iceberg):
    def _catalog_properties(self) -> tuple[dict, dict]:
        login = self.servers.postgres.connection
        start = f"postgresql+psycopg2://{login['login']}:{quote(login['password'], safe='')}@127.0.0.1"
        direct, proxied = (
            {"type": "sql", "uri": f"{start}:{port}/postgres"}
            for port in (login["port"], self.servers.line.port)
        )
        return direct, {**proxied, "warehouse": self.place.url}


class Database(Target):
    method = "write_table"

    def __init__(self, servers: Servers, place: str) -> None:
        super().__init__(servers, place)
        self.arguments = ("database", self.name)
        self.connections["database"] = self._connection()

    def _connection(self) -> dict:
        raise NotImplementedError

    def options(self, mode: str) -> dict:
        extra = {"upsert": {"keys": ["id"]}, "overwrite_partitions": {"partition_by": ["part"]}}
        return {"mode": mode, **extra.get(mode, {})}


class Sqlite(Database):
    title = "SQLite"

    def _connection(self) -> dict:
        self._path = self.servers.folder / f"{self.name}.sqlite"
        return {"conn_type": "sqlite", "host": str(self._path)}

    def read(self) -> list[Row]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as database:
            exists = database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [self.name]).fetchall()
            return exists and _fetched_rows(database.execute(f"SELECT * FROM {self.name}"))


class Postgres(Database):
    title = "PostgreSQL"

    def _connection(self) -> dict:
        import psycopg2

        login = self.servers.postgres.connection
        address = {"host": "127.0.0.1", "port": login["port"], "dbname": "postgres"}
        self._database = psycopg2.connect(**address, user=login["login"], password=login["password"])
        self._database.autocommit = True
        self.servers.callback(self._database.close)
        return {**login, "port": self.servers.line.port}

    def read(self) -> list[Row]:
        import psycopg2.errors

        with self._database.cursor() as cursor, contextlib.suppress(psycopg2.errors.UndefinedTable):
            cursor.execute(f"SELECT * FROM {self.name}")
            return _fetched_rows(cursor)
        return []
