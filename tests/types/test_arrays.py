import math
import subprocess
import sys
from datetime import date

import pyarrow as pa
import pytest

from wayang_airflow.types.arrays import array_of

COLUMNS = [
    (pa.int64(), [0, -(2**63), 2**63 - 1, *range(14)]),
    (pa.float64(), [-0.0, math.nan, math.inf, 5e-324]),
    (pa.bool_(), [True, False, False] * 6),
    (pa.string(), ["", "plain", "a\0b"]),
    (pa.string(), ["ß", "", "İzmir", "😀"]),
    (pa.date32(), [date.min, date(1970, 1, 1), date.max]),
    (pa.int32(), [0, -(2**31)]),
]


@pytest.fixture
def before_pandas(monkeypatch):
    pa.array([])
    monkeypatch.delitem(sys.modules, "pandas")


@pytest.mark.parametrize(("arrow", "values"), COLUMNS)
def test_arrays_are_those_that_arrow_makes(before_pandas, arrow, values):
    for column in (values, [None, *values, None], [None] * 8, []):
        made = array_of(column, arrow)
        made.validate(full=True)
        assert made.type == arrow
        assert repr(made.to_pylist()) == repr(column)


@pytest.mark.parametrize(
    ("value", "arrow", "error"),
    [
        (2**63, pa.int64(), OverflowError),
        (True, pa.int64(), TypeError),
        ("\ud800", pa.string(), UnicodeError),
    ],
)
def test_what_arrow_refuses_is_refused(before_pandas, value, arrow, error):
    with pytest.raises(error):
        array_of([value], arrow)


@pytest.mark.parametrize("arrow", [pa.date32(), pa.timestamp("us", "UTC"), pa.time64("us"), pa.duration("s")])
def test_counts_since_the_epoch_become_times(before_pandas, arrow):
    assert array_of([0, None, 86_399], arrow).equals(pa.array([0, None, 86_399], arrow))


def test_python_rows_become_a_file_without_pandas(tmp_path):
    script = f"""
import json, sys
from wayang_airflow import PlanBuilder
plan = PlanBuilder()
rows = plan.load_collection([1, 2]).map(lambda n: json.loads('{{"n": %d, "t": "x", "f": 0.5}}' % n))
rows.write_parquet({str(tmp_path / "rows.parquet")!r})
print(len(plan.read_parquet({str(tmp_path / "rows.parquet")!r}).collect()), "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2", "False"]
