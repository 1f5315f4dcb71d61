"""The formats of a WayangSqlOperator. `test_tasks` runs one under a scheduler."""

import pytest

from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.provider.datasets import read_tables, write_target


@pytest.mark.slow
def test_iceberg_and_delta_tables_are_read_and_written(make_plan, iceberg_table, delta_table):
    plan = make_plan("local", iceberg_table.connections)
    iceberg = {"catalog": "warehouse", "table": iceberg_table.name}
    delta = {"url": delta_table.target, "format": "delta"}
    first = write_target(plan.load_collection([{"id": 1, "v": "old"}]), iceberg, {"mode": None})
    write_target(plan.load_collection([{"id": 1, "v": "new"}]), {**iceberg, "keys": "id"}, {"mode": "upsert"})
    write_target(plan.load_collection([{"id": 2, "v": "delta"}]), delta, {"overwrite": True})
    metadata = {"url": iceberg_table.load().metadata_location, "format": "iceberg"}
    given = {"a": iceberg, "b": {**iceberg, "snapshot_id": first["snapshot_id"]}, "c": delta, "d": metadata}
    rows = plan.sql(" UNION ALL ".join(f"FROM {name}" for name in given), **read_tables(plan, given))
    write_target(rows, {**iceberg, "format": "iceberg"}, {"overwrite": True})
    assert iceberg_table.rows() == [(1, "new"), (1, "new"), (1, "old"), (2, "delta")]


def test_one_day_of_a_database_table_is_read_and_overwritten(make_plan, sqlite):
    plan, table = make_plan("local", {"db": sqlite.connection}), {"conn_id": "db", "table": "t"}
    write_target(plan.load_collection([{"day": "mon", "n": 1}, {"day": "tue", "n": 2}]), table, {})
    rows = plan.sql("SELECT day, n * 10 AS n FROM t WHERE day = 'tue'", **read_tables(plan, {"t": table}))
    write_target(rows, {**table, "where": {"day": "tue"}}, {"overwrite": True})
    assert sorted(sqlite.run("SELECT * FROM t")) == [("mon", 1), ("tue", 20)]


def test_a_query_says_which_rows_delete(make_plan, delta_table):
    options = {"keys": ["id"], "sequence_by": "at", "delete_when": "gone", "sort_by": ["id"]}
    events = make_plan().sql("FROM (VALUES (1, 1, 'a', false), (1, 2, NULL, true)) AS e(id, \"at\", v, gone)")
    write_target(events, {"url": delta_table.target, "format": "delta", **options}, {"mode": "scd2"})
    assert delta_table.rows() == [(1, 1, "a", 1, 2)]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ({"table": "a.t"}, {}, 'needs "catalog"'),
        ({"catalog": "warehouse"}, {}, 'needs "catalog"'),
        ({"url": "t.metadata.json", "format": "iceberg"}, {}, 'needs "catalog"'),
        ({"catalog": "warehouse", "table": "a.t", "key": "id"}, {}, "do not fit write_iceberg_table"),
        ({"url": "t", "format": "delta"}, {"mode": "append", "overwrite": True}, "Give only one"),
        ({"url": "t", "format": "icebreg"}, {}, 'Did you mean "iceberg"'),
    ],
)
def test_a_bad_target(make_plan, target, options, message):
    with pytest.raises(ConfigurationError, match=message):
        write_target(make_plan().load_collection([{"id": 1}]), target, options)
