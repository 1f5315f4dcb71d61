import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from wayang_airflow import DataError, LimitError, Record, RecordType

ROWS = [
    {"id": 1, "day": "2024-01-01", "tags": ["a", "]"], "at": {"x": 1.5, "y": None}},
    {"id": 2, "day": 'é"\n', "tags": [], "at": None},
]
LINES = "\n".join(map(json.dumps, ROWS))


def test_lines_arrays_and_indented_objects_read_alike(plan, put, collect_each):
    texts = {
        "lines": LINES,
        "Windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        "UTF-16": LINES.encode("utf-16"),
        "array": json.dumps(ROWS),
        "indented array": json.dumps(ROWS, indent=2),
        "indented objects": "".join(json.dumps(row, indent=2) for row in ROWS),
    }
    read = {name: plan.read_json(put(f"{name}.json", text)) for name, text in texts.items()}
    assert collect_each(read) == {name: [repr(Record(**row)) for row in ROWS] for name in read}


@pytest.mark.parametrize("form", ["lines", "array"])
@pytest.mark.slow
def test_an_odd_value_counts_wherever_it_stands(plan, put, small_blocks, form):
    usual = {"price": 1, "big": 1, "fine": 0.5, "mixed": 0.5, "inner": {"a": None}}
    lines = [json.dumps({"id": n, **usual}) for n in range(400)]
    lines[250] = '{"id": 250, "fine": 0.1234567890123456789}'
    lines[300] = '{"id": 300, "mixed": 9007199254740993}'
    lines[399] = (
        '{"id": 399, "price": 0.5, "big": 18446744073709551616, "inner": {"a": [1], "b": "x"}, "new": true}'
    )
    text = "\n".join(lines) if form == "lines" else "[" + ",\n".join(lines) + "]"
    rows = plan.read_json(put("a.json", text)).sort("id").collect()
    assert [row.id for row in rows] == list(range(400))
    assert (rows[250].fine, rows[300].mixed) == (Decimal("0.1234567890123456789"), 2**53 + 1)
    assert (rows[399].price, rows[399].big, rows[399].new) == (0.5, 2**64, True)
    assert (rows[0].inner, rows[399].inner) == ({"a": None, "b": None}, {"a": [1], "b": "x"})


def test_declared_types(local, put):
    text = '{"d": "2024-01-02", "t": "2024-01-02T03:04:05Z", "n": "7", '
    text += '"any": {"k": [1.10]}, "m": {"a": 1}, "p": 1.10}'
    types = {"d": date, "t": pa.timestamp("us", "UTC"), "n": int, "any": str, "p": Decimal}
    record_type = RecordType(**types, m=pa.map_(pa.string(), pa.int8()), absent=int)
    assert local.read_json(put("a.json", text), record_type).to_arrow().to_pylist() == [
        {
            "d": date(2024, 1, 2),
            "t": datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC),
            "n": 7,
            "any": '{"k":[1.10]}',
            "p": Decimal("1.10"),
            "m": [("a", 1)],
            "absent": None,
        }
    ]


def test_a_key_that_is_not_asked_for_may_hold_anything(local, put):
    path = put("a.json", '{"a": 1, "b": 1}\n{"a": 2, "b": "x"}\n')
    assert local.read_json(path, RecordType("a")).collect() == [Record(a=1), Record(a=2)]


def test_partition_folders_add_their_columns(local, put, tmp_path):
    put("d/k=1/a.json", '{"a": 1}'), put("d/k=2/a.json", '{"a": 2}')
    for record_type in (None, RecordType(a=int, k=int)):
        found = local.read_json(tmp_path / "d", record_type).sort("a").collect()
        assert found == [Record(a=1, k=1), Record(a=2, k=2)]


@pytest.mark.parametrize(
    ("text", "types", "message"),
    [
        ('{"a": 1}\n\n{"a": \n{"a": 3}', {}, "line 3: this is not valid JSON.*bad_lines"),
        ('{"a": 1}\n{"a": 2} {"a": 3}', {}, "line 2"),
        ('{"a": 1}\nnull', {}, "line 2: a record must be an object"),
        ('{"a": 1}\n{"a": 2}\n{"a": "3"}', {}, 'line 3: column "a" holds text here, but a number before'),
        ('{"a": {"b": 1}}\n{"a": {"b": true}}', {}, 'line 2: column "a.b" holds a boolean'),
        ('{"a": 1, "a": 2}', {}, "line 1: a key, .* is there twice"),
        ('{"a": 1e999}', {}, "neither a float nor a decimal"),
        ('{"a": "\\udc00"}', {"a": str}, "line 1: .*surrogate"),
        (b'{"a": "\xe9"}', {}, "encoding="),
        (b'[\n{"a": "\xe9"}]', {}, "line 2: .*encoding="),
        ('[{"a": 1},\n{"a": 2}', {}, "line 2: .*not closed"),
        ('[{"a": 1},\n{"a":\n oops}]', {}, "line 3"),
        ('{"a": 1}\n{"a": 1.5}', {"a": int}, 'line 2: column "a" holds int64, which a value like 9.9 is not'),
        ('{"a": 300}', {"a": pa.int8()}, "line 1"),
    ],
)
def test_what_cannot_be_read_names_the_cause(local, put, text, types, message):
    with pytest.raises(DataError, match=message):
        local.read_json(put("a.json", text), RecordType(**types) if types else None).collect()


def test_bad_lines_are_set_aside_and_counted(plan, put, tmp_path):
    bad = ['{"id": 1, "n"', "[]", '{"id": "x", "n": "y"}']
    path = put("a.json", "\n".join([bad[0], '{"id": 1, "n": 5}', *bad[1:], '{"n": 6}']))
    rows = plan.read_json(path, column_types={"id": int}, bad_lines=tmp_path / "bad.txt")
    assert sorted(row.n for row in rows.select("n").collect()) == [5, 6]
    assert (tmp_path / "bad.txt").read_text().splitlines() == bad
    assert plan.explanations[-1].to_dict()["sources"][0]["bad_lines"] == 3


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("start", ['{"results": [\n', '{"next": {"a": [1]},\n "results": [', '{"results": ['])
def test_an_object_around_the_records(local, put, tmp_path, count, start):
    items = [{"id": n, "name": f"item number {n}"} for n in range(count)]
    path = put("a.json", start + ",\n".join(map(json.dumps, items)) + '], "count": 7}\n')
    for options in ({}, {"bad_lines": tmp_path / "bad.txt"}):
        [whole] = local.read_json(path, **options).collect()
        assert whole.results == items
        assert local.read_json(path, records="results", **options).to_arrow().to_pylist() == items


def test_records_of_several_pages_and_nested_ones(local, put):
    pages = [{"d": {"rows": [{"a": 1}, {"a": 2}]}}, {"d": {"rows": []}}, {"n": 1, "d": {"rows": [{"a": 3}]}}]
    for text in ("\n".join(map(json.dumps, pages)), json.dumps(pages)):
        assert [row.a for row in local.read_json(put("a.json", text), records="d.rows").collect()] == [
            1,
            2,
            3,
        ]
    for wrong in ("rows", "d", "d.row"):
        with pytest.raises(DataError, match=f'line 1: there is no array under the key "{wrong}"'):
            local.read_json(put("a.json", json.dumps(pages[0])), records=wrong).collect()


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("nesting", '{"a":' * 21 + "1" + "}" * 21),
        ("nesting", "[" * 100_000),
        ("columns", "\n".join(f'{{"m": {{"k{n}": 1}}}}' for n in range(30))),
        ("line-bytes", '[{"a": "' + "x" * 30 + '"}]'),
    ],
    ids=["line", "document", "keys", "item"],
)
def test_limits(make_plan, put, key, text):
    plan = make_plan(properties={f"wayang.limits.{key}": 20})
    with pytest.raises(LimitError, match=f"wayang.limits.{key}"):
        plan.read_json(put("a.json", text)).collect()
