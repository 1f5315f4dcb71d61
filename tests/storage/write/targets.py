"""Every kind of target behind one face: our public calls, a reader that is not ours, and other tools.

| Call | Does |
|---|---|
| `write(rows, **options)`, `sink(**options)` | Ours. The mode is `append`, or `overwrite` for a single file |
| `read(plan)` | Ours |
| `exists()`, `records()`, `rows(*columns)`, `column(name)` | Not ours. No rows, if it is not there |
| `litter()` | What failed writes left behind |
| `append_elsewhere(table)`, `delete_elsewhere(column, values)` | Another tool changes the rows |
| `compact()`, `vacuum()` | Another tool rewrites the files; drops old versions and their files |
| `version()`, `roll_back(version)` | Another tool restores a lake table |
"""

import re
import uuid
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.support import catalogs
from wayang_airflow import ParquetSink, TableSink, TableSource

TABLE_MODES = ("append", "overwrite", "overwrite_partitions", "upsert")


def visible(paths):
    """As other engines do, pass over names that start with "_" or "."."""
    return [path for path in paths if not re.search(r"(^|/)[_.]", path)]


def hive_records(path, data):
    """The rows of one Parquet file, with the columns that its path gives."""

    def value(text):
        if text == "__HIVE_DEFAULT_PARTITION__":
            return None
        return int(text) if re.fullmatch(r"-?\d+", text) else unquote(text)

    partition = {unquote(name): value(text) for name, text in re.findall(r"([^/=]+)=([^/]*)/", path)}
    return [record | partition for record in pq.ParquetFile(pa.BufferReader(data)).read().to_pylist()]


class Target:
    modes = TABLE_MODES

    def rows(self, *columns):
        """Sorted tuples. Name the columns where a folder is partitioned, as those then come last."""
        return catalogs.sorted_rows([r.get(name) for name in columns or r] for r in self.records())

    def column(self, name):
        return sorted(record[name] for record in self.records())

    def litter(self):
        return []

    def close(self):
        pass


class Lake(Target):
    def records(self):
        return self.arrow().to_pylist() if self.exists() else []

    litter = catalogs.LakeTable.litter


class Iceberg(Lake, catalogs.IcebergTable):
    kind = "iceberg"
    close = catalogs.IcebergTable.close

    def delete_elsewhere(self, column, values):
        from pyiceberg.expressions import In

        self.load().delete(In(column, values))

    def vacuum(self):
        self.forget_history()
        live = self.live_files()
        for path in self.folder.glob("data/**/*.parquet"):
            if path.name not in live:
                path.unlink()

    def version(self):
        return self.load().metadata.current_snapshot_id

    def roll_back(self, version):
        self.load().manage_snapshots().set_current_snapshot(version).commit()


class Delta(Lake, catalogs.DeltaTable):
    kind = "delta"

    def delete_elsewhere(self, column, values):
        self.load().delete(f'"{column}" IN ({_listed(values)})')

    def compact(self):
        self.load().optimize.compact()

    def vacuum(self):
        self.load().vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)

    def version(self):
        return self.load().version()

    def roll_back(self, version):
        if version != self.version():
            self.load().restore(version)


class Folder(Target):
    kind, modes = "folder", ("error", *TABLE_MODES[:3])

    def __init__(self, root):
        self.folder, self.target, self.connections = root / "t", str(root / "t"), {}

    def write(self, rows, mode="append", **options):
        return rows.write_parquet(self.target, mode=mode, **options)

    def sink(self, mode="append", **options):
        return ParquetSink(self.target, mode=mode, **options)

    def read(self, plan, **options):
        return plan.read_parquet(self.target, **options)

    def _paths(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())

    def exists(self):
        return bool(visible(self._paths()))

    def _records(self, path):
        return hive_records(path, (self.folder / path).read_bytes())

    def records(self):
        return [record for path in visible(self._paths()) for record in self._records(path)]

    def litter(self):
        return [path for path in self._paths() if "/staged/" in path or path.endswith(".draft")]

    def append_elsewhere(self, table):
        partition_by = [
            name for path in visible(self._paths())[:1] for name in re.findall(r"([^/=]+)=", path)
        ]
        pq.write_to_dataset(table, self.folder, partition_by or None)

    def delete_elsewhere(self, column, values):
        for path in visible(self._paths()):
            if not all(kept := [record[column] not in values for record in self._records(path)]):
                self._rewrite([self.folder / path], pa.array(kept))

    def compact(self):
        paths = [self.folder / path for path in visible(self._paths())]
        for parent in {path.parent for path in paths}:
            self._rewrite([path for path in paths if path.parent == parent], pc.scalar(True))

    def _rewrite(self, paths, kept):
        tables = [pq.ParquetFile(path).read().replace_schema_metadata() for path in paths]
        if table := pa.concat_tables(tables, promote_options="default").filter(kept):
            pq.write_table(table, paths[0].with_name(f"{uuid.uuid4().hex}.parquet"))
        for path in paths:
            path.unlink()


class SingleFile(Target):
    kind, modes = "file", ("error", "overwrite")
    read = Folder.read

    def __init__(self, root):
        self.path, self.connections = root / "out" / "t.parquet", {}
        self.target = str(self.path)

    def write(self, rows, mode="overwrite", **options):
        return rows.write_parquet(self.target, mode=mode, **options)

    def sink(self, mode="overwrite", **options):
        return ParquetSink(self.target, mode=mode, **options)

    def exists(self):
        return self.path.exists()

    def records(self):
        return hive_records("", self.path.read_bytes()) if self.exists() else []

    def litter(self):
        return [path.name for path in self.path.parent.glob(".*") if path.suffix != ".receipt"]


class Database(Target):
    name = target = "t"

    def __init__(self, database):
        self.database, self.connections = database, {"db": database.connection}

    def write(self, rows, **options):
        return rows.write_table("db", self.name, **self._options(**options))

    def sink(self, **options):
        return TableSink("db", self.name, **self._options(**options))

    def _options(self, partition_by=None, **options):
        """A database table has no partitions of its own."""
        is_needed = options.get("mode") == "overwrite_partitions"
        return {**options, "partition_by": partition_by if is_needed else None}

    def read(self, plan, **options):
        return plan.read_table(TableSource("db", self.name), **options)

    def _columns(self):
        return [name for (name,) in self.database.run(self.columns_query)]

    def exists(self):
        return bool(self._columns())

    def records(self):
        columns = self._columns()
        return columns and [dict(zip(columns, row)) for row in self.database.run("SELECT * FROM t")]

    def append_elsewhere(self, table):
        rows = ", ".join(f"({_listed(record.values())})" for record in table.to_pylist())
        columns = ", ".join(f'"{name}"' for name in table.column_names)
        self.database.execute(f"INSERT INTO t ({columns}) VALUES {rows}")

    def delete_elsewhere(self, column, values):
        self.database.execute(f'DELETE FROM t WHERE "{column}" IN ({_listed(values)})')


class Sqlite(Database):
    kind, columns_query = "sqlite", "SELECT name FROM pragma_table_info('t')"

    def compact(self):
        self.database.execute("VACUUM")


class Postgres(Database):
    kind = "postgres"
    columns_query = (
        "SELECT attname::text FROM pg_attribute "
        "WHERE attrelid = to_regclass('t') AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )

    def compact(self):
        self.database.execute("VACUUM FULL t")


def _listed(values):
    """Numbers, plain words and NULL, in SQL."""
    return ", ".join("NULL" if value is None else repr(value) for value in values)


#: Those of files are made from a folder to lie in, and the others from a database of `tests.support`.
KINDS = {each.kind: each for each in (Iceberg, Delta, Folder, SingleFile, Sqlite, Postgres)}
LAKE_TABLES = ("iceberg", "delta")
DATABASES = ("sqlite", "postgres")
TABLES = (*LAKE_TABLES, *DATABASES)
APPENDABLE = (*TABLES, "folder")


def rows(plan, **columns):
    return plan.load_collection(pa.table(columns))


def on(*kinds):
    """Runs a test with each of these kinds as its `target`."""
    marked = [pytest.param(k, marks=[pytest.mark.servers] * (k == "postgres")) for k in kinds]
    return pytest.mark.parametrize("target", marked, indirect=True)
