import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow.storage.write.hashing import row_hashes

DISTINCT = [
    (pa.int32(), pa.float64(), [0, 1, -1, 2**31 - 1]),
    (pa.float32(), pa.float64(), [0.0, 0.5, -0.5, float("inf"), float("-inf"), float("nan")]),
    (pa.decimal128(5, 2), pa.decimal128(38, 4), [Decimal(0), Decimal("1.5"), Decimal("-1.5")]),
    (pa.decimal128(38, 0), pa.decimal128(38, 0), [Decimal(1), Decimal(2**64 + 1), Decimal(-(2**64) + 1)]),
    (pa.timestamp("ms"), pa.timestamp("ns"), [datetime(2024, 1, 1), datetime(1960, 1, 1)]),
    (pa.date32(), pa.date32(), [date(1970, 1, 1), date(2024, 1, 1)]),
    (pa.bool_(), pa.int8(), [False, True]),
    (pa.string(), pa.large_string(), ["", "\0", "a", "a\0", "é", *("x" * n + "y" for n in range(0, 300, 7))]),
    (pa.list_(pa.int8()), pa.list_(pa.int64()), [[], [None], [1, 2], [2, 1], [1], [1, 1]]),
    (pa.struct({"a": pa.int8()}), pa.struct({"a": pa.int64(), "new": pa.string()}), [{"a": 1}, {"a": None}]),
    (
        pa.map_(pa.string(), pa.int8()),
        pa.map_(pa.string(), pa.int8()),
        [[], [("a", 1)], [("a", 2), ("b", 1)]],
    ),
]


def hashes(**columns):
    return row_hashes(pa.record_batch(columns)).tolist()


@pytest.mark.parametrize(("narrow", "wide", "values"), DISTINCT, ids=lambda value: str(value)[:20])
def test_a_hash_follows_the_value_alone(narrow, wide, values):
    column = pa.array([*values, None], narrow)
    found = hashes(v=column)
    assert len(set(found)) == len(column)
    assert hashes(v=column.cast(wide), added=pa.nulls(len(column), pa.string())) == found
    assert [hashes(v=column.slice(row, 1))[0] for row in range(len(column))] == found


def test_values_that_change_columns_change_the_hash():
    draw = random.Random(1)
    pairs = list({(draw.randint(-30, 30) / 2, draw.randint(-30, 30) / 2) for _ in range(3000)})
    assert len(set(hashes(a=[a for a, _ in pairs], b=[b for _, b in pairs]))) == len(pairs)


def test_stored_hashes_never_change():
    row = {
        "i": [1],
        "f": [1.5],
        "s": ["a text of more than a word"],
        "d": [Decimal("2.50")],
        "l": [[date(2024, 1, 1)]],
    }
    assert hashes(**row) == [1793411164931594113]
