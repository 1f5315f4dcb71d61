"""A partition's folder has a name that every store keeps as it is."""

import re

import pyarrow as pa
import pytest

from tests.storage.write.targets import LAKE_TABLES, on
from wayang_airflow import DataError

COMPANIES = ["Acme Inc.", "Acme Inc", ".", "..", "a. ", "a\\", "a\xa0", "a\x81b", "a\ufffeb", "a\U0001ffff"]
# What Azure drops from a folder's name, changes or refuses.
ALTERED = re.compile(r"[.\s]$|[\\\x00-\x1f\x7f-\x9f\ufffe\U0001ffff]")


def rows(plan, n, companies=COMPANIES):
    return plan.load_collection(pa.table({"company": companies, "n": [n] * len(companies)}))


def held(target, plan):
    found = target.rows("company", "n")
    assert sorted(found) == sorted((row.company, row.n) for row in target.read(plan).collect())
    return dict(found) if len(dict(found)) == len(found) else found


@on(*LAKE_TABLES, "folder")
def test_no_name_is_one_that_azure_alters(target, plan):
    target.write(rows(plan, 1), partition_by="company")
    target.write(rows(plan, 2, ["Acme Inc."]), partition_by="company", mode="overwrite_partitions")
    folders = [path.name for path in target.folder.rglob("company=*")]
    assert len(folders) == len(COMPANIES) and not any(map(ALTERED.search, folders))
    assert held(target, plan) == {**dict.fromkeys(COMPANIES, 1), "Acme Inc.": 2}


@on(*LAKE_TABLES, "folder")
def test_a_partition_under_its_older_name_is_replaced(target, attempt, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("wayang_airflow.storage.files.folders.names._NOT_ON_AZURE", re.compile("(?!)"))
        target.write(rows(attempt(), 1), partition_by="company")
    assert list(target.folder.rglob("company=Acme%20Inc."))
    target.write(rows(attempt(), 2), partition_by="company", mode="overwrite_partitions")
    assert held(target, attempt()) == dict.fromkeys(COMPANIES, 2)


@pytest.mark.servers
def test_on_azure_a_folder_that_may_have_lost_its_dot_is_not_doubled(make_plan, azure_bucket):
    def write(folder, company, mode="overwrite_partitions"):
        rows(plan, 1, [company]).write_parquet(
            f"{azure_bucket.url}/{folder}", partition_by="company", mode=mode
        )

    plan = make_plan("local", azure_bucket.connections)
    write("new", "Acme Inc")
    write("new", "Acme Inc.")
    [key] = azure_bucket.keys("new/company=Acme%20Inc/")
    azure_bucket.put("old/company=Acme%20Inc/part-00000.parquet", azure_bucket.get(key))
    with pytest.raises(DataError, match="ends in a dot"):
        write("old", "Acme Inc.")
    write("old", "Acme Inc.", "append")
    write("old", "Acme Inc.")
    for folder in ("new", "old"):
        found = plan.read_parquet(f"{azure_bucket.url}/{folder}").collect()
        assert sorted(row.company for row in found) == ["Acme Inc", "Acme Inc."]
