"""`tests/dags/test_customers.py` runs one under a scheduler."""

from datetime import timedelta

import pytest

from wayang_airflow import StorageError, WayangMaintainOperator
from wayang_airflow.core.errors import ConfigurationError

pytestmark = pytest.mark.slow


@pytest.fixture
def written(make_plan, iceberg_table, delta_table):
    plan = make_plan("local", iceberg_table.connections)
    for table in (iceberg_table, delta_table):
        for id in (1, 2):
            table.write(plan.load_collection([{"id": id}]))
    return plan


def maintain(plan, tables, **options):
    return WayangMaintainOperator(task_id="upkeep", tables=tables, **options).run_plan(plan, {})


def test_each_table_gets_the_steps_that_were_asked_for(written, iceberg_table, delta_table):
    tables = [delta_table.target, {"catalog": "warehouse", "table": iceberg_table.name}]
    results = maintain(written, tables, expire_older_than=timedelta(0), orphans_older_than=None)
    assert [result.pop("target") for result in results] == [delta_table.target, iceberg_table.name]
    for result in results:
        assert list(result) == ["compact", "expire"]
        assert (result["compact"]["files_removed"], result["expire"]["versions_removed"]) == (2, 2)
    assert delta_table.rows() == iceberg_table.rows() == [(1,), (2,)]


def test_a_table_that_fails_does_not_stop_the_others(written, delta_table, tmp_path):
    with pytest.raises(StorageError, match="no Delta table"):
        maintain(written, {"a": tmp_path / "typo", "b": {"url": delta_table.target, "format": "delta"}})
    assert len(delta_table.live_files()) == 1


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("events", "must be a list"),
        ({"catalog": "warehouse", "table": "a.t"}, "must be a list"),
        ([{"table": "a.t"}], 'needs "catalog"'),
        ([{"url": "events", "format": "parquet"}], 'format "parquet"'),
    ],
)
def test_bad_tables(make_plan, tables, message):
    with pytest.raises(ConfigurationError, match=message):
        maintain(make_plan("local"), tables)
