import gzip
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from wayang_airflow import DataError, LimitError, PlanError, Record, RecordType, col

CLEAN = "id,name,amount\n1,Zoë,1.5\n2,Al,20.25\n"
CLEAN_ROWS = [Record(id=1, name="Zoë", amount=1.5), Record(id=2, name="Al", amount=20.25)]
AS_CLEAN = {
    "BOM": ("\ufeff" + CLEAN, {}),
    "CRLF": (CLEAN.replace("\n", "\r\n"), {}),
    "CR": (CLEAN.replace("\n", "\r"), {}),
    "no last line end": (CLEAN.strip(), {}),
    "UTF-16": (CLEAN.replace(",", "\t").encode("utf-16"), {}),
    "Windows-1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), {}),
    "title": ("Sales\n\n" + CLEAN, {"skip_rows": 1}),
    "title, unasked": ("Sales\n\n" + CLEAN, {}),
    "padded title": ("Sales,,\n,,\n" + CLEAN, {}),
    "title with a comma": ("Sales, March\n" + CLEAN.replace(",", ";"), {}),
    "account lines": ("Account,12345678\nBalance,10.50\nFrom,2024-01-01\n" * 2 + CLEAN, {}),
    "rows end in a delimiter": (CLEAN.replace("5\n", "5,\n"), {}),
    "the header ends in a delimiter": (CLEAN.replace("amount", "amount,"), {}),
    "quoted decimal commas": (re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN), {}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
    "empty columns": (CLEAN.replace("\n", ",,\n"), {}),
    "typed with spaces": (CLEAN.replace(",", ", ").replace("Al", '"Al"'), {}),
    "all quoted": (re.sub("[^,\n]+", r'"\g<0>"', CLEAN), {}),
    "no header": (CLEAN[15:], {"header": False, "record_type": RecordType("id", "name", "amount")}),
}
UTC = UTC
COLUMNS = [
    (["00501", "10"], ["00501", "10"]),
    (["1", "+4712345"], ["1", "+4712345"]),
    (["1", "0x1F"], ["1", "0x1F"]),
    (["1", "12E3"], ["1", "12E3"]),
    (["1", " -2 ", " ", ""], [1, -2, None, None]),
    (["1", '""', ""], ["1", "", None]),
    (["1", "2.5", "1e3", "inf"], [1.0, 2.5, 1000.0, float("inf")]),
    (["0.30000000000000004", "0.10000000000000001"], [0.1 + 0.2, 0.1]),
    (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
    (["1", "9223372036854775808"], [Decimal(1), Decimal(2**63)]),
    (["9007199254740993", "0.5"], [Decimal("9007199254740993.0"), Decimal("0.5")]),
    (["0.1234567890123456789"], [Decimal("0.1234567890123456789")]),
    (["1", "9" * 39], ["1", "9" * 39]),
    (["1.5", "1e999"], ["1.5", "1e999"]),
    (["1.5", "1e-999"], ["1.5", "1e-999"]),
    (["1", '"2\n3"'], ["1", "2\n3"]),
    (["TRUE", "false"], [True, False]),
    (["true", "1"], ["true", "1"]),
    (["NA", "None", "null"], ["NA", "None", "null"]),
    (['"12"', '"13"'], ["12", "13"]),
    (['"12"', "13"], [12, 13]),
    (['""', ""], ["", None]),
    (['"a\r\nb"', '"say ""hi"""', '5" disk'], ["a\r\nb", 'say "hi"', '5" disk']),
    (["2024-02-29", ""], [date(2024, 2, 29), None]),
    (["2024-02-29", "2023-02-29"], ["2024-02-29", "2023-02-29"]),
    (["03/04/2025"], ["03/04/2025"]),
    (["03/04/2025", "12/25/2024"], [date(2025, 3, 4), date(2024, 12, 25)]),
    (["25/12/2024", "12/25/2024"], ["25/12/2024", "12/25/2024"]),
    (["25.12.2024", "n/a"], [date(2024, 12, 25), None]),
    (["Dec 25 2024", "May 1 2024"], [date(2024, 12, 25), date(2024, 5, 1)]),
    (['"May 1, 2024"'], [date(2024, 5, 1)]),
    (["2024/12/25", "2024/02/30"], ["2024/12/25", "2024/02/30"]),
    (["4/13/2025 1:30 PM", ""], [datetime(2025, 4, 13, 13, 30), None]),
    (["25/12/24"], ["25/12/24"]),
    (['"989,415"', '"37,253,956"'], [989_415, 37_253_956]),
    (['"1,250.50"', "7"], [1250.5, 7.0]),
    (["1'250.50"], [1250.5]),
    (["−5", "(20.25)", "1.5-", '"(1,250.50)"'], [-5.0, -20.25, -1.5, -1250.5]),
    (["(1)", "2"], ["(1)", "2"]),
    (["3-", "2"], ["3-", "2"]),
    (["1 250", "12"], [1250, 12]),
    (["912 345 678"], ["912 345 678"]),
    (["192.168.100.200"], ["192.168.100.200"]),
    (['"1,2"'], ["1,2"]),
    (["1", "NA", "NULL", "#N/A"], [1, None, None, None]),
    (["NO", "NA"], ["NO", "NA"]),
    (['"1"', "NA"], ["1", "NA"]),
    (["00501", "NA"], ["00501", "NA"]),
    (["2024-01-01", "2024-01-01 10:00"], ["2024-01-01", "2024-01-01 10:00"]),
    (["2024-01-01T10:00Z", "2024-01-01T10:00"], ["2024-01-01T10:00Z", "2024-01-01T10:00"]),
    (["9999-12-31 23:59:59.5"], [datetime(9999, 12, 31, 23, 59, 59, 500000)]),
    (["2024-01-01T10:00:00+02:00"], [datetime(2024, 1, 1, 8, tzinfo=UTC)]),
]


@pytest.mark.slow
def test_files_as_people_save_them_read_as_the_clean_one(plan, put, collect_each):
    read = {name: plan.read_csv(put(f"{name}.csv", text), **more) for name, (text, more) in AS_CLEAN.items()}
    read["gzip"] = plan.read_csv(put("a.csv.gz", gzip.compress(CLEAN.encode())))
    assert collect_each(read) == {name: [repr(row) for row in CLEAN_ROWS] for name in read}


def test_no_guess_changes_a_value(plan, put):
    lines = [",".join(["row", *(f"c{n}" for n in range(len(COLUMNS)))])]
    lines += [",".join([str(row), *(given[row % len(given)] for given, _ in COLUMNS)]) for row in range(4)]
    table = plan.read_csv(put("a.csv", "\n".join(lines))).sort("row").to_arrow()
    for (given, expected), column in zip(COLUMNS, table.columns[1:]):
        found = column.to_pylist()[: len(given)]
        assert (found, list(map(type, found))) == (expected, list(map(type, expected))), given


@pytest.mark.slow
def test_an_odd_value_counts_wherever_it_stands(plan, put, small_blocks):
    rows = [f'{n},{n},{n},"line\n{n}",{2**53 + 1 if n == 3 else n}\r\n' for n in range(1, 300)]
    path = put("a.csv", "\ufeffid,zip,price,note,big\r\n" + "".join(rows) + "300,00501,0.5,x,0.5\r\n")
    found = plan.read_csv(path).sort("id").collect()
    assert [row.id for row in found] == list(range(1, 301))
    assert repr(found[2]) == repr(
        Record(id=3, zip="3", price=3.0, note="line\n3", big=Decimal(f"{2**53 + 1}.0"))
    )
    assert found[-1] == Record(id=300, zip="00501", price=0.5, note="x", big=Decimal("0.5"))


def test_files_share_one_schema(plan, put, tmp_path):
    for n in range(10):
        put(f"d/{n}.csv", f"id,day\n{n},2024-01-{n + 10}\n")
    put("d/blank.csv", "day;id;extra\n;10;x\n")
    table = plan.read_csv(tmp_path / "d").sort("id").to_arrow()
    assert table.schema == pa.schema({"id": pa.int64(), "day": pa.date32(), "extra": pa.string()})
    assert table.to_pylist()[-2:] == [
        {"id": 9, "day": date(2024, 1, 19), "extra": None},
        {"id": 10, "day": None, "extra": "x"},
    ]


def test_a_blank_column_fits_any_use(plan, put, tmp_path):
    rows = plan.read_csv(put("a.csv", "id,x\n1,\n")).union(plan.read_csv(put("b.csv", "id,x\n2,5\n")))
    blank = plan.read_csv(tmp_path / "a.csv").filter(col("x").is_null() | (col("x") > 1))
    assert blank.write_parquet(tmp_path / "d")["rows"] == 1
    found = rows.union(plan.read_parquet(tmp_path / "d")).agg(ids=col("id").sum(), x=col("x").sum())
    assert found.collect() == [Record(ids=4, x=5)]


def test_a_header_alone_gives_the_declared_types(plan, put):
    table = plan.read_csv(put("a.csv", "a,b\n"), RecordType(a=int, b=date)).to_arrow()
    assert (table.num_rows, table.schema) == (0, pa.schema({"a": pa.int64(), "b": pa.date32()}))


@pytest.mark.parametrize("record_type", [None, RecordType(p=int, q=int, r=int)])
def test_a_short_line_is_an_error_with_its_place(plan, put, record_type):
    path = put("a.csv", "p,q,r\n1,2,3\n4\n5,6,7\n")
    with pytest.raises(DataError, match=r"a\.csv, line 3: .* 1 field.*bad_lines"):
        plan.read_csv(path, record_type).collect()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('a,b\n1,"x\ny"\n\n2,"open\n3,z\n', {}, "line 5: a quoted field is not closed"),
        ('a,b\n1,"x"y\n', {}, "line 2: a quoted field"),
        ("a,b\n1,2,3\n", {}, "line 2: there are 3"),
        (CLEAN.encode("cp1252"), {}, 'line 2: .*encoding="cp1252"'),
        (CLEAN.encode("utf-16-le"), {}, 'encoding="utf-16-le"'),
        (gzip.compress(CLEAN.encode()), {}, "gzip"),
        ("name\nSmith, John\nDoe, Jane\n", {}, "title.*skip_rows=1"),
        ("2024-01-01,5.50,rent\n2024-01-02,7,food\n", {}, "line 1: .*header=False"),
        ("a,b\n1,2\n3,4\n\nc,d,e\n5,6,7\n", {}, "title.*skip_rows=4"),
        ("1,Ann,30\n2,Bob,25\n", {}, "header=False"),
        ("01.02.2024;5,50;rent\n", {}, "header=False"),
        ('a,b\n1,"say \\"hi\\", twice"\n', {}, r'line 2: .*escape="\\\\"'),
        ("a;b,c\n1;2,3\n", {}, "delimiter="),
        ("a;b\n1,234;x\n", {}, '9,999" may mark decimals or thousands.*decimal=","'),
        ("a;b\n1.234;1,5\n", {}, 'thousands="."'),
        ("a;b\n1,5;x\n", {"column_types": {"a": float}}, 'line 2.*decimal=","'),
        (
            "a\n1\n2.5\n",
            {"column_types": {"a": int}},
            'line 3: column "a" holds int64, which text like "9.9"',
        ),
        ("a\n0xFFFFFFFFFFFFFFFF\n", {"column_types": {"a": int}}, "line 2"),
        ("a\n1.005\n", {"column_types": {"a": pa.decimal128(9, 2)}}, "line 2"),
        ("a\n03/04/2025\n", {"column_types": {"a": date}}, "line 2.*date_format"),
        ("a\n31/02/2025\n", {"column_types": {"a": date}, "date_format": "%d/%m/%Y"}, "line 2"),
        ("a\nx\n", {"column_types": {"a": Decimal}}, 'line 2: column "a" holds decimal'),
    ],
)
def test_what_cannot_be_read_names_the_cause(local, put, text, options, message):
    with pytest.raises(DataError, match=message):
        local.read_csv(put("a.csv", text), **options).collect()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a\n03/04/2025\n", {"date_format": "%d/%m/%Y"}, [date(2025, 4, 3)]),
        ("a\n20241103\n", {"date_format": "%Y%m%d"}, [date(2024, 11, 3)]),
        ("a\n202411\n", {"date_format": "%Y%m%d"}, [202411]),
        ("a\n3.4.25 10:30\n", {"timestamp_format": "%d.%m.%y %H:%M"}, [datetime(2025, 4, 3, 10, 30)]),
        ('a\n"1,234.5"\n', {"thousands": ","}, [1234.5]),
        ("a;b\n1.234,5;x\n1,234;y\n", {}, [1234.5, 1.234]),
        ("a\tb\n1,2\tx\n", {}, [1.2]),
        ("Sales\n\na,b\n", {}, []),
        ("a,a,a_1\n1,2,3\n", {}, [1]),
        ('a,b\n"say \\"hi\\", \\\\",1\nc:\\x,2\n', {"escape": "\\"}, ['say "hi", \\', "c:\\x"]),
        ("a,2019,2020\nx,1,2.5\n", {}, ["x"]),
        ("a,2024-01-01\nx,5\n", {}, ["x"]),
        ("a,7\nx,5\n", {"header": True}, ["x"]),
        ("a\n1.10\n2\n", {"record_type": RecordType(a=Decimal)}, [Decimal("1.10"), Decimal("2.00")]),
        ("a,b\n1,x\n", {"column_types": {"a": str}}, ["1"]),
        ('a,b\nNA,1\n"NA",2\n,3\n', {"null_values": ["NA"]}, [None, "NA", None]),
        ("a,b\n1,x\n,\n", {"keep_empty_rows": True}, [1, None]),
        ("a\nx\n\ny\n", {}, ["x", None, "y"]),
        ('a,b\n"x,1\n', {"quote": None}, ['"x']),
        ("a,b\n\ufeffx,1\n", {}, ["\ufeffx"]),
        ('"a","b"\n"1","x"\n"","y"\n', {}, [1, None]),
        (",a\n0,x\n", {}, ["x"]),
    ],
)
def test_options(local, put, text, options, expected):
    assert repr([row.a for row in local.read_csv(put("a.csv", text), **options).collect()]) == repr(expected)


def test_what_is_skipped_or_stays_text_is_warned_of(local, put):
    local.read_csv(put("a.csv", "n,d,zip,id\n1,03/04/2025,00501,1\n,,,\n2,,1,2\nnone yet,,2,3\n")).collect()
    empty, number, day = local.explanations[-1].to_dict()["warnings"]
    assert "aaaa aaa" in number and "null_values" in number
    assert "%d/%m/%Y" in day and "%m/%d/%Y" in day
    assert "1 empty row" in empty


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("31.12.2025", date(2025, 12, 31)),
        ("2025/04/03", date(2025, 4, 3)),
        ("3-Apr-25", date(2025, 4, 3)),
        ("3 April 2025", date(2025, 4, 3)),
        ("4/13/2025 1:30 PM", datetime(2025, 4, 13, 13, 30)),
    ],
)
def test_the_date_format_that_is_suggested_reads_the_value(local, put, value, expected):
    path = put("a.csv", f"a,b\n{value},x\n")
    with pytest.raises(DataError) as refused:
        local.read_csv(path, column_types={"a": type(expected)}).collect()
    option, form = re.search(r'(\w+_format)="(.*?)"', str(refused.value)).groups()
    assert local.read_csv(path, **{option: form}).collect()[0].a == expected


def test_the_explanation_says_what_was_passed_over_or_taken_for_null(local, put):
    path = put("a.csv", "Report\n\nBuy,Cur.,Sell,Cur.\n1,EUR,n/a,USD,\nNA,EUR,NULL,NA,\n2,EUR,3,USD,\n")
    table = local.read_csv(path).to_arrow()
    assert table.column_names == ["Buy", "Cur.", "Sell", "Cur._1"]
    assert table["Cur._1"].to_pylist() == ["USD", "NA", "USD"]
    [source] = local.explanations[-1].to_dict()["sources"]
    assert source["null_words"] == {"Buy": 1, "Sell": 2}
    assert source["passed_over"] == ["2 line(s) above the header", "a delimiter at the end of each row"]


def test_bad_lines_are_set_aside_and_counted(plan, put, tmp_path, small_blocks):
    bad = [b"short", b'1,"open,2', b"x,y,0.5", b"1,\xff,2", b"1,2,3,4"]
    good = [b'%d,"a\nb",%d' % (n, n) for n in range(200)]
    lines = [line for n, line in enumerate(good) for line in [line, *(bad[n // 40 :][:1] * (n % 40 == 7))]]
    path, aside = put("a.csv", b"\n".join([b"id,note,n", *lines])), tmp_path / "bad.txt"
    rows = plan.read_csv(path, column_types={"id": int}, bad_lines=aside).select("n")
    rows.explain()
    assert not aside.exists()
    assert repr(sorted(row.n for row in rows.collect())) == repr(list(range(200)))
    assert aside.read_bytes().splitlines() == bad
    explanation = plan.explanations[-1].to_dict()
    assert explanation["sources"][0]["bad_lines"] == 5
    assert "line 18" in explanation["warnings"][0]


@pytest.mark.parametrize("name", ["bad.txt", "rejects/", "rejects"])
def test_bad_lines_are_those_of_all_jobs_of_the_last_attempt(make_plan, put, tmp_path, name):
    first, second, aside = put("a.csv", "a,b\nx\nx\n"), put("b.csv", "a,b\ny\n1,2\n"), f"{tmp_path}/{name}"
    other = Path(put("rejects/notes.txt", "keep"))

    def attempt(*paths, run="day 1"):
        plan = make_plan(properties={"wayang.core.run-key": run})
        for path in paths:
            plan.read_csv(path, bad_lines=aside).collect()
        files = [Path(aside)] if name == "bad.txt" else Path(aside).glob("bad-lines*")
        return sorted(line for file in files for line in file.read_text().split())

    assert attempt(first, second, first) == attempt(first, second) == ["x", "x", "y"]
    assert attempt(put("c.csv", CLEAN), second) == ["y"]
    assert attempt(first, run="day 2") == ["x", "x"] + ["y"] * (name != "bad.txt")
    assert other.read_text() == "keep"


def test_a_line_that_two_jobs_find_bad_is_set_aside_once(local, put, tmp_path):
    path, aside = put("a.csv", "id,n\n1,1\nshort\nx,2\n"), tmp_path / "bad.txt"
    for types in ({}, {"id": int}):
        local.read_csv(path, column_types=types, bad_lines=aside).collect()
    assert aside.read_text() == "short\nx,2\n"


def test_bad_lines_never_replace_the_input(local, put, tmp_path):
    first = put("d/a.csv", "a,b\nx\n")
    for source, wrong in [(first, first), (tmp_path / "d", tmp_path / "d/bad.txt")]:
        with pytest.raises(PlanError, match="among the files"):
            local.read_csv(source, bad_lines=wrong).collect()
    assert Path(first).read_text() == "a,b\nx\n"


def test_a_file_with_no_header_among_others_is_refused(local, put, tmp_path):
    put("d/a.csv", "a,b\n1,2\n"), put("d/b.csv", "3,4\n5,6\n")
    for record_type in (None, RecordType(a=int, b=int)):
        with pytest.raises(DataError, match=r"b\.csv"):
            local.read_csv(tmp_path / "d", record_type).collect()


@pytest.mark.parametrize(
    ("key", "text"),
    [("line-bytes", "a\n" + "x" * 2000), ("line-bytes", 'a\n"' + "x\n" * 1000), ("columns", ",a" * 2000)],
    ids=["line", "open quote", "columns"],
)
def test_limits(make_plan, put, small_blocks, key, text):
    plan = make_plan(properties={f"wayang.limits.{key}": 1000})
    with pytest.raises(LimitError, match=f"wayang.limits.{key}"):
        plan.read_csv(put("a.csv", text)).collect()


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "::"},
        {"header": "False"},
        {"encoding": "klingon"},
        {"skip_rows": -1},
        {"null_values": [0]},
    ],
)
def test_wrong_options_are_refused_at_once(local, options):
    with pytest.raises(PlanError):
        local.read_csv("a.csv", **options)
