"""Files of one folder that are not alike: none is misread for its neighbours' sake, or loses rows unseen."""

import gzip
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import DataError, RecordType
from wayang_airflow.storage.files.formats.csv import reading
from wayang_airflow.storage.files.text import lines


@pytest.fixture(params=[1, 1 << 20], ids=["guessed", "surveyed"])
def read(request, make_plan, put, tmp_path):
    """Reads these texts as the files of a folder, and gives the last column and the warnings."""
    plan = make_plan("local", properties={"wayang.files.sample-bytes": request.param})

    def read(*texts, **options):
        for number, text in enumerate(texts):
            put(f"d/{number}.csv", text)
        table = plan.read_csv(tmp_path / "d", **options).to_arrow()
        return sorted(table.columns[-1].to_pylist()), plan.explanations[-1].to_dict()["warnings"]

    return read


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "texts",
    [
        ("k;x\nA;1,50\n", "k,x\nB,1.200\n"),
        ("k;x\nA;1,200\n", "k,x\nB,2.50\n"),
        ("k;x\nA;1.200\n", "k,x\nB,2.50\n"),
        ("k\tx\nA\t1,200\n", "k,x\nB,2.50\n"),
        ("k;x\nA;1,50\n", "k,fee,x\nB,0.35,1.200\n"),
        ("k;x\nA;1,200\n", "k,fee,x\nB,0.35,7\n"),
        ('k,x\nA,"1,50"\n', "k,x\nB,1.200\n"),
    ],
)
def test_no_file_settles_the_decimal_mark_of_an_unlike_one(read, texts, step):
    with pytest.raises(DataError, match=r'"x".*decimal="\." or decimal=","'):
        read(*texts[::step])


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (("k;x\nA;1,50\n", "k;x\nB;1.200\n"), {}, [1.5, 1200]),
        (("k;x\nA;1.200,50\n", 'k,x\nB,"2,50"\n'), {}, [2.5, 1200.5]),
        (("k;x\nA;0.125\n", "k,x\nB,1.200\n"), {}, [0.125, 1.2]),
        (("k;x\nA;1,50\n", "k,x\nB,1.200\n"), {"decimal": ","}, [1.5, 1200]),
    ],
)
def test_files_that_leave_no_doubt_are_read_together(read, texts, options, expected):
    assert read(*texts, **options) == (expected, [])


def test_no_file_settles_the_date_format_of_an_unlike_one(read):
    found, [warning] = read("k;x\nA;25/03/2025\n", "k,x\nB,03/04/2025\n")
    assert found == ["03/04/2025", "25/03/2025"] and "date_format" in warning


def test_skip_rows_swallows_no_file(read):
    titled = "Statement\nAccount 1\nk;x\nA;1\n"
    assert read(titled, "k;x\n", skip_rows=2) == ([1], [])
    with pytest.raises(DataError, match=r"1\.csv, line 1: there is no header below the 2 lines"):
        read(titled, "k;x\nB;2\n", skip_rows=2)


def test_skip_rows_warns_of_rows_in_a_file_with_no_header(read):
    titled = "Statement\nA,1.5\nB,2.5\n"
    assert read(titled, "k,x\nC,3.5\n", skip_rows=1, header=False) == ([1.5, 2.5, 3.5], [])
    _, [warning] = read(titled, "C,3.5\nD,4.5\n", skip_rows=1, header=False)
    assert "lines that look like rows" in warning


@pytest.mark.parametrize("types", [None, RecordType(k=str, x=int)])
@pytest.mark.parametrize("rows", ["B;2\nC;3\n", "C;3\r\n\r\n"])
def test_skip_footer_warns_of_a_row(read, types, rows):
    _, [warning] = read("k;x\nA;1\nSumme;1\n", "k;x\n" + rows, skip_footer=1, record_type=types)
    assert "1.csv ends in a line that looks like its other rows" in warning


@pytest.mark.parametrize("types", [None, RecordType(k=str, day=str, x=int)])
@pytest.mark.parametrize("label", ["Summe", "TOTAL:", "Grand Total", '"Total général"', "Итого", ""])
def test_a_totals_row_is_warned_of(read, types, label):
    rows = "k;day;x\nA;2025-03-13;1\nB;2025-03-13;2\n"
    _, [warning] = read(rows, f"{rows}{label};;3\n", record_type=types)
    assert "1.csv ends in what looks like a totals row" in warning and "skip_footer=1" in warning
    assert read(f"{rows}{label};;3\n", skip_footer=1, record_type=types) == ([1, 1, 2, 2], [])


def test_a_totals_row_past_the_sample_is_warned_of_on_every_platform(plan, put, small_blocks):
    assert plan.read_csv(put("a.csv", "k,x\n" + "A,1\n" * 500 + "Total,500\n")).to_arrow().num_rows == 501
    [warning] = plan.explanations[-1].to_dict()["warnings"]
    assert "totals row" in warning


@pytest.mark.parametrize("size", ["small", "large"])
def test_files_with_declared_types_are_warned_of_on_every_platform(plan, put, tmp_path, monkeypatch, size):
    def warnings(folder, **options):
        plan.read_csv(tmp_path / folder, record_type=RecordType(k=str, x=int), **options).to_arrow()
        return plan.explanations[-1].to_dict()["warnings"]

    if size == "large":
        monkeypatch.setattr(lines, "SPLIT_BYTES", 700)
        monkeypatch.setattr(reading, "_TAIL_BYTES", 100)
    rows = "k,x\n" + "Ø,1\n" * 300
    put("d/a.csv", rows + "Total,300\n"), put("d/b.csv.gz", gzip.compress(rows.encode()))
    [total], [skipped] = warnings("d"), warnings("d", skip_footer=1)
    assert "a.csv ends in what looks like a totals row" in total
    assert "b.csv.gz ends in a line that looks like its other rows" in skipped
    [garbled] = warnings("d/b.csv.gz", encoding="cp1252")
    assert "seems to be in UTF-8" in garbled


@pytest.mark.parametrize("rows", ["Total;1\nA;2\nTotal;3\n", "A;1\n;2\nB;2\n;3\n", "A;1\nB;2\nTotalizer;3\n"])
def test_an_ordinary_last_row_is_not_warned_of(read, rows):
    assert read("k;x\n" + rows)[1] == []


def test_utf8_under_another_encoding_is_warned_of(read):
    text = "k;x\n1;Müller\n"
    assert read(text.encode("cp1252"), text.encode("utf-8-sig"), encoding="cp1252") == (["Müller"] * 2, [])
    _, [warning] = read(text.encode("cp1252"), text, encoding="cp1252")
    assert "1.csv seems to be in UTF-8" in warning


@pytest.mark.parametrize("type", [float, Decimal, pa.decimal128(18, 2)])
def test_declared_numbers_take_every_minus(read, type):
    text = "k;x\nA;12,50-\nB;(1.003,00)\nC;\u22125,00\n"
    assert read(text, column_types={"x": type}, decimal=",", thousands=".")[0] == [-1003, -12.5, -5]


def test_a_number_with_too_many_places_is_told_so(read):
    with pytest.raises(DataError, match="more digits or places"):
        read("k;x\nA;12,505\n", column_types={"x": pa.decimal128(18, 2)}, decimal=",")
