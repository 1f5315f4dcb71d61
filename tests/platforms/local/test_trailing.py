"""Windows that NumPy computes give what DuckDB's own do, also where a partition spans batches."""

import math
import random

import pyarrow as pa
import pytest

from wayang_airflow import col, row_number
from wayang_airflow.platforms.local.duckdb import trailing

CALLS = {
    "nth": row_number(),
    "seen": col("text").cum_count(),
    "before": col("text").shift(3),
    "far_before": col("whole").shift(300),
    **{
        f"{name}_{index}": call
        for name in ("whole", "real")
        for index, call in enumerate(
            [
                col(name).cum_sum(),
                col(name).diff(),
                col(name).rolling_sum(1),
                col(name).rolling_sum(7, min_samples=2),
                col(name).rolling_mean(300, min_samples=1),
            ]
        )
    },
}


def events(keys):
    chance = random.Random(keys)

    def column(draw):
        return [None if chance.random() < 0.2 else draw() for _ in range(1500)]

    odd = [math.nan, math.inf, -math.inf, 1e300]
    return pa.table(
        {
            "id": range(1500),
            "key": column(lambda: chance.choice([math.nan, *map(float, range(keys))])),
            "time": column(lambda: chance.randrange(50)),
            "whole": column(lambda: chance.randrange(-(2**50), 2**50)),
            "real": column(lambda: chance.choice(odd) if chance.random() < 0.004 else chance.random()),
            "text": column(lambda: chance.choice("abc")),
        }
    )


@pytest.mark.parametrize(("keys", "partition"), [(1, []), (2, ["key"]), (400, ["key", col("text") == "a"])])
def test_it_agrees_with_sql(make_plan, monkeypatch, keys, partition):
    monkeypatch.setattr(trailing, "_PIECE_BYTES", 10_000)
    columns = {name: call.over(*partition, order_by=col("time").desc()) for name, call in CALLS.items()}
    real, used = trailing.trailing_window, []
    monkeypatch.setattr(trailing, "trailing_window", lambda *args: used.append(real(*args)) or used[-1])

    def computed(threads):
        plan = make_plan(properties={"wayang.local.threads": threads, "wayang.core.channels": "local.arrow"})
        return plan.load_collection(events(keys)).with_columns(**columns).sort("id").to_arrow().to_pydict()

    in_numpy, in_sql = computed(2), computed(8)
    assert len(used) == 1 and used[0] is not None
    for name in CALLS:
        expected = in_sql[name]
        is_float = any(isinstance(value, float) for value in expected)
        assert in_numpy[name] == (pytest.approx(expected, nan_ok=True) if is_float else expected), name
