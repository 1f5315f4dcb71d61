import pyarrow as pa
import pytest

from wayang_airflow import col

pytestmark = pytest.mark.slow


def test_where_opens_no_file_that_its_partition_decides(attempt, lake_table):
    old = pa.table({"p": [1, 2, 3, None], "n": [1, 2, 3, 4]})
    lake_table.write(attempt().load_collection(old), partition_by="p")
    contents = {path: path.read_bytes() for path in lake_table.folder.rglob("p=*/*.parquet")}
    for path in contents:
        path.write_bytes(b"unreadable")
    new = attempt().load_collection(pa.table({"p": [5], "n": [5]}))
    lake_table.write(new, mode="overwrite", where=col("p") % 2 == 1)
    for path, content in contents.items():
        path.write_bytes(content)
    assert len(contents) == 4
    assert lake_table.rows() == [(2, 2), (5, 5), (None, 4)]
