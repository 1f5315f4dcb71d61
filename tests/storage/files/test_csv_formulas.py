"""Text in a CSV file stays text in a spreadsheet."""

import csv

import pyarrow as pa
import pytest

from wayang_airflow import RecordType

FORMULAS = [
    "=1+1",
    '=HYPERLINK("x")',
    "@SUM(A1)",
    "-2+3+cmd|x!A0",
    "+A1",
    "-1-1",
    " \t=1",
    "\r\n=1",
    "＝1",
    "-5\n+A1",
]
HARMLESS = ["-5", "+4712345", "+47 123 45", "-1.5e-3", "-12,5%", "@ann", "@åse.b", "-", "a=b", "'", "'-5", ""]
MARKED = ["'=1+1", "''@SUM(A1)"]
TEXTS = [*FORMULAS, *HARMLESS, *MARKED]


def rows(plan, texts=TEXTS):
    return plan.load_collection(pa.table({"text": texts, "n": [-1] * len(texts)}))


def cells(*paths):
    found = []
    for path in paths:
        with open(path, newline="", encoding="utf-8") as file:
            found += [row["text"] for row in csv.DictReader(file)]
    return sorted(found)


def test_one_file_has_its_formulas_escaped_and_counted(plan, tmp_path):
    assert rows(plan).write_csv(tmp_path / "a.csv")["escaped_formulas"] == len(FORMULAS)
    assert cells(tmp_path / "a.csv") == sorted([*("'" + text for text in FORMULAS), *HARMLESS, *MARKED])
    [warning] = plan.explanations[-1].to_dict()["warnings"]
    assert warning.startswith(f"{len(FORMULAS)} value(s)") and "escape_formulas=False" in warning


def test_a_folder_reads_back_unchanged(plan, tmp_path):
    result = rows(plan, [*TEXTS, None]).write_csv(tmp_path / "d", partition_by="n")
    assert result["escaped_formulas"] == len(FORMULAS)
    assert not set(cells(*tmp_path.glob("d/*/*.csv"))) & set(FORMULAS)
    found = plan.read_csv(tmp_path / "d").to_arrow()["text"].to_pylist()
    assert sorted(found, key=repr) == sorted([*TEXTS, None], key=repr)


@pytest.mark.parametrize("record_type", [None, RecordType(text=str, n=int)])
def test_only_the_files_that_we_escaped_are_unescaped(make_plan, tmp_path, record_type):
    plan, folder = make_plan(), tmp_path / "d"
    rows(plan, ["=1"]).write_csv(folder)
    rows(plan, ["'=2"]).write_csv(folder, mode="append", escape_formulas=False)
    (folder / "theirs.csv").write_text("text,n\n'=3,1\n")
    assert sorted(row.text for row in plan.read_csv(folder, record_type).collect()) == ["'=2", "'=3", "=1"]


def test_a_column_s_name_is_escaped_too(make_plan, tmp_path):
    table = pa.table({"=t": ["x"]})
    plan = make_plan()
    plan.load_collection(table).write_csv(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=t\nx\n"
    plan.load_collection(table).write_csv(tmp_path / "d")
    assert plan.read_csv(tmp_path / "d").to_arrow() == table


def test_the_exact_text_on_request(make_plan, tmp_path):
    plan = make_plan()
    assert "escaped_formulas" not in rows(plan).write_csv(tmp_path / "a.csv", escape_formulas=False)
    assert cells(tmp_path / "a.csv") == sorted(TEXTS)
    assert plan.explanations[-1].to_dict()["warnings"] == []
