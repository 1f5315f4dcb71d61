import math
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import WayangError, col
from wayang_airflow.platforms.local.duckdb import duplicates


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    chance = random.Random(1)
    values = {
        "key": [None, *range(300)],
        "name": [None, "a", "A", ""],
        "version": [None, 1, 2, 3],
        "score": [None, math.nan, 0.5, math.inf],
        **{f"other{number}": [None, 0, 1] for number in range(4)},
    }
    path = tmp_path_factory.mktemp("duplicates") / "rows.parquet"
    pq.write_table(pa.table({name: chance.choices(some, k=900) for name, some in values.items()}), path)
    return path


@pytest.mark.parametrize(
    ("keys", "keep_max", "is_narrowed"),
    [
        ("key", None, True),
        ("key", "version", True),
        ("key", "key", True),
        (["key", "name"], ["score", "version"], True),
        ("score", "version", True),
        (col("key") > 100, col("version").is_null(), True),
        ("key", "name", False),
    ],
)
def test_sorting_only_the_ties_keeps_the_same_rows(make_plan, monkeypatch, path, keys, keep_max, is_narrowed):
    sorted_steps, lower = [], duplicates.lower
    monkeypatch.setattr(duplicates, "lower", lambda *given: sorted_steps.extend(given[1]) or lower(*given))

    def kept(channel):
        rows = make_plan(properties={"wayang.core.channels": channel}).read_parquet(path)
        unique = rows.filter(col("other0").is_not_null()).drop_duplicates(keys, keep_max)
        return sorted(map(repr, unique.collect()))

    assert kept("local.arrow") == kept("local.rows")
    assert ["SEMI JOIN" in step.body for step in sorted_steps] == [is_narrowed]


def test_a_row_that_is_dropped_can_still_fail(make_plan, path):
    rows = make_plan().read_parquet(path).with_columns(ratio=1 / (col("version") - 1))
    with pytest.raises(WayangError, match="by zero"):
        rows.drop_duplicates("name", keep_max="version").collect()
