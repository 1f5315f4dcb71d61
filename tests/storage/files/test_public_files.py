"""Files that other projects publish for testing readers."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wayang_airflow import RecordType, WayangError

pytestmark = pytest.mark.usefixtures("parquet_in_duckdb")

# Arrow reads these wrongly; the values are those that the file's publishers give.
INT96 = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000]


def rows_of(table):
    """In any order. Timestamps stay in Arrow, since Python cannot hold them all."""
    columns = [
        c.cast(pa.timestamp("ns")).cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in table
    ]
    return sorted(map(repr, zip(*(column.to_pylist() for column in columns))))


@pytest.mark.slow
def test_parquet_testing(plan, platform, shared_data):
    paths = sorted((shared_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) == 54
    refused = {}
    for path in paths:
        expected = pq.ParquetFile(path).read()
        try:
            found = plan.read_parquet(path).to_arrow()
        except WayangError as error:
            refused[path.name] = str(error)
            assert any(f'"{name}"' in str(error) for name in expected.column_names), path.name
            continue
        assert plan.explanations[-1].to_dict()["platforms"] == [platform]
        assert found.column_names == expected.column_names, path.name
        if path.name == "int96_from_spark.parquet":
            assert sorted(map(repr, found["a"].cast(pa.int64()).to_pylist())) == sorted(map(repr, INT96))
        else:
            assert rows_of(found) == rows_of(expected), path.name
    assert refused == {}


def test_parquet_files_match_their_published_values(local, shared_data):
    paths = sorted((shared_data / "parquet-testing").glob("*_expect.csv"))
    assert len(paths) == 4
    for path in paths:
        with open(path, newline="") as file:
            expected = list(csv.reader(file))[1:]
        found = local.read_parquet(str(path).replace("_expect.csv", ".parquet")).to_arrow().to_pylist()
        assert [["" if value is None else str(value) for value in row.values()] for row in found] == expected


@pytest.mark.slow
def test_csv_spectrum(plan, shared_data, collect_each):
    read, expected = {}, {}
    for path in (shared_data / "csv-spectrum/csvs").glob("*.csv"):
        rows = json.loads((shared_data / f"csv-spectrum/json/{path.stem}.json").read_text())
        as_text = plan.read_csv(path, RecordType(**dict.fromkeys(rows[0], str)))
        for name, source in (("text", as_text), ("guessed", plan.read_csv(path))):
            read[path.stem, name] = source.map(lambda r: {k: str(v) for k, v in r.as_dict().items()})
            expected[path.stem, name] = sorted(map(repr, rows))
    assert len(read) == 22
    assert collect_each(read) == expected
