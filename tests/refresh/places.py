"""Tables and folders with one interface, as a refresh's sources and targets."""

import datetime as dt
import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from tests.support.catalogs import DeltaTable, IcebergTable

SALES = pa.schema(
    {
        "id": pa.int64(),
        "day": pa.date32(),
        "at": pa.timestamp("us"),
        "shop": pa.int64(),
        "city": pa.string(),
        "units": pa.int64(),
        "amount": pa.float64(),
    }
)
SHOPS = pa.schema({"shop": pa.int64(), "region": pa.string(), "size": pa.int64()})


def day(number):
    return dt.date(2024, 1, 1) + dt.timedelta(number)


def sale(id, number, shop=1, city="Oslo", units=1, amount=1.0):
    at = dt.datetime.combine(day(number), dt.time(id % 24, 59, 59, 999_999))
    return dict(zip(SALES.names, (id, day(number), at, shop, city, units, amount)))


class Folder:
    def __init__(self, root):
        self.folder, self.connections = root / "folder", {}
        self.target = f"{self.folder}/"

    def write(self, rows, **options):
        return rows.write_parquet(self.target, **options)

    def read(self, plan):
        return plan.read_parquet(self.target)

    def exists(self):
        return any(self.folder.rglob("*.parquet"))

    def files(self):
        return sorted(self.folder.rglob("*.parquet"))

    def held(self):
        files = [str(file) for file in self.files()]
        partitioning = ds.partitioning(pa.schema({"day": pa.date32()}), flavor="hive")
        is_partitioned = any(self.folder.glob("day=*"))
        return ds.dataset(files, partitioning=partitioning if is_partitioned else None).to_table()

    def copy_a_file(self):
        shutil.copy(file := self.files()[0], file.with_name(f"part-{len(self.files()):05}.parquet"))
        return pq.read_metadata(file).num_rows


class _Table:
    def held(self):
        """Read by another library than ours."""
        return self.arrow() if self.exists() else pa.table({})


class Delta(_Table, DeltaTable):
    pass


class Iceberg(_Table, IcebergTable):
    pass


KINDS = {"delta": Delta, "iceberg": Iceberg, "folder": Folder}


def place(kind, root):
    root.mkdir(parents=True, exist_ok=True)
    return KINDS[kind](root)


def same_rows(found, wanted):
    """In any order of rows and columns, with floats equal as two orders of summation are."""

    def comparable(rows):
        rounded = (
            {n: float(f"{v:.11g}") + 0 if isinstance(v, float) else v for n, v in r.items()} for r in rows
        )
        return sorted((sorted((n, v) for n, v in row.items() if v is not None) for row in rounded), key=repr)

    return comparable(found.to_pylist()) == comparable(wanted.to_pylist())
