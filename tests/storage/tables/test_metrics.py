import json

import pyarrow as pa
import pytest

from wayang_airflow import WayangError, col

pytestmark = pytest.mark.slow

LOW, HIGH = "a" * 40, "b" * 40
ROWS = pa.table({"id": [1, 2, 3], "ssn": [LOW, None, HIGH]})
PREFIX = "write.metadata.metrics."


@pytest.mark.parametrize(
    ("properties", "nulls", "bounds"),
    [
        ({}, 1, ("a" * 16, "b" * 15 + "c")),
        ({"column.ssn": "none"}, None, None),
        ({"column.ssn": " Counts"}, 1, None),
        ({"column.ssn": "truncate(2)", "default": "full"}, 1, ("aa", "bc")),
        ({"default": "full"}, 1, (LOW, HIGH)),
        ({"default": "none", "column.id": "full"}, None, None),
        ({"max-inferred-column-defaults": "1"}, None, None),
    ],
)
def test_a_manifest_tells_what_the_metrics_mode_allows(make_plan, iceberg_table, properties, nulls, bounds):
    iceberg_table.create(ROWS.schema, properties={PREFIX + key: mode for key, mode in properties.items()})
    plan = make_plan("local", iceberg_table.connections)
    iceberg_table.write(plan.load_collection(ROWS))
    iceberg_table.write(plan.load_collection([{"id": 2, "ssn": LOW}]), mode="upsert", keys=["id"])
    file = max((task.file for task in iceberg_table.load().scan().plan_files()), key=lambda f: f.record_count)
    assert (file.lower_bounds[1][0], file.upper_bounds[1][0]) == (1, 3)
    assert file.null_value_counts.get(2) == (nulls and 0)
    found = file.lower_bounds.get(2), file.upper_bounds.get(2)
    assert found == (tuple(map(str.encode, bounds)) if bounds else (None, None))
    assert iceberg_table.read(plan).filter(col("ssn") == HIGH).map(tuple).collect() == [(3, HIGH)]


def test_a_mistyped_metrics_mode_is_refused(make_plan, iceberg_table):
    iceberg_table.create(ROWS.schema, properties={PREFIX + "column.ssn": "nothing"})
    plan = make_plan("local", iceberg_table.connections)
    with pytest.raises(WayangError, match=r'column\.ssn of .* is "nothing"\. Set it to none'):
        iceberg_table.write(plan.load_collection(ROWS))
    assert iceberg_table.read(plan).collect() == []


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({}, ["id", "ssn"]),
        ({"delta.dataSkippingNumIndexedCols": "-1"}, ["id", "ssn"]),
        ({"delta.dataSkippingNumIndexedCols": "1"}, ["id"]),
        ({"delta.dataSkippingNumIndexedCols": "0", "delta.dataSkippingStatsColumns": "`ID`"}, ["id"]),
    ],
)
def test_a_delta_log_has_statistics_of_the_columns_asked_for(make_plan, delta_table, settings, columns):
    delta_table.create(ROWS.schema, configuration=settings)
    delta_table.write(make_plan().load_collection(ROWS))
    [added] = delta_table.actions("add")
    statistics = json.loads(added["stats"])
    assert list(statistics["minValues"]) == list(statistics["nullCount"]) == columns
