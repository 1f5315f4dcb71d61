"""DuckDB keeps to the local platform's caps, and spills."""

import os

import pytest

from wayang_airflow import col, count
from wayang_airflow.core.errors import CapacityError


@pytest.fixture
def plan(make_plan, tmp_path):
    caps = {"threads": "1", "memory": "60MB", "spill-directory": str(tmp_path)}
    properties = {f"wayang.local.{key}": value for key, value in caps.items()}
    return make_plan("local", properties={**properties, "wayang.core.channels": "local.arrow"})


def test_a_query_sees_the_caps(plan, tmp_path):
    [row] = plan.sql("select current_setting('threads') n, current_setting('temp_directory') spill").collect()
    assert row.n == 1 and row.spill.startswith(str(tmp_path))


@pytest.mark.slow
def test_data_larger_than_the_memory_is_sorted_on_disk(plan, tmp_path):
    rows = plan.sql("select range as id, repeat('x', 200) || range as text from range(400_000)")
    spilled = []

    def look(row):
        if row.id == 399_999:
            spilled.extend(tmp_path.rglob("duckdb"))  # DuckDB makes this folder when it first spills

    rows.sort(col("id").desc()).foreach(look)
    assert spilled
    assert rows.group_by("text").agg(n=count()).count().collect() == [400_000]
    assert not [name for _, _, names in os.walk(tmp_path) for name in names]


def test_what_cannot_spill_names_the_cap(plan):
    with pytest.raises(CapacityError, match=r"Raise wayang\.local\.memory"):
        plan.sql("select len(list(range)) from range(50_000_000)").collect()
