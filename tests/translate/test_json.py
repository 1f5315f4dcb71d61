"""`json.loads` and look-ups in its result run in DuckDB, with the types that the first rows have."""

import json

import pytest

from tests.translate import campaign, generator
from tests.translate.comparing import as_bag, entries_with_functions, ran_in_engine
from wayang_airflow import FunctionError, Record
from wayang_airflow.sql.dialects.duckdb import DUCKDB

EVENTS = [
    {"id": n, "kind": ["buy", "view"][n % 2], "user": {"id": n % 3, "city": "Tromsø"}, "amount": n / 4}
    | ({"coupon": "x"} if n % 5 == 0 else {})
    | {"items": [{"sku": f"s{i}", "count": i} for i in range(n % 3)]}
    for n in range(20)
]
LINES = list(map(json.dumps, EVENTS))
LOOK_UPS = [
    *(f"d['{key}']" for key in "nxsbl"),
    *(f"d.get('{key}')" for key in "nxsbz"),
    *("d['o']['n']", "d.get('o', {}).get('s', '')", "bool(d.get('o'))", "'n' in d", "bool(d)", "len(d['l'])"),
    *("[each['s'] for each in d['m']]", "sum(each.get('n', 0) for each in d.get('m', []))", "1"),
    *(
        "d['m'][-1]['s']",
        "[f\"{i}{each.get('n')}\" for i, each in enumerate(d['m'])]",
        "d['l'][0]",
        "d.get('s', '-')",
    ),
    *(
        "(d.get('n'), d.get('s'), d.get('x'))",
        "str(d['n'])",
        "(d.get('o') or {}).get('n')",
        "str(d.get('x', 0))",
    ),
]
#: The first rows, by which the other rows are read.
SAMPLES = {
    "one": generator.DOCUMENTS[:1],
    "with keys missing": [generator.DOCUMENTS[0], '{"o": {}, "m": [{}]}', "{}"],
    "with nulls": [
        generator.DOCUMENTS[0],
        '{"n": null, "x": null, "s": null, "b": null, "o": null, "l": [null], "m": [null]}',
    ],
    "of mixed types": [generator.DOCUMENTS[0], '{"n": "1", "x": 1, "s": true, "b": 1.5, "l": [1.5]}'],
    "among others": [
        generator.DOCUMENTS[0],
        '{"nn": 1, "n": 1, "ss": [], "s": "a", "o": {"n": 1, "sx": 1, "s": "a", "z": 1}}',
    ],
    "in other orders": [
        generator.DOCUMENTS[0],
        '{"z": 1, "s": "a", "y": [], "x": 1.0, "n": 1}',
        '{"n": null}',
    ],
}


@pytest.mark.parametrize("samples", SAMPLES.values(), ids=SAMPLES)
def test_no_hostile_document_is_read_otherwise_than_by_python(duckdb_plan, tmp_path, samples):
    sources = [
        f"def f{number}(r):\n    d = json.loads(TEXTS[r.n])\n    return {look_up}\n"
        for number, look_up in enumerate(LOOK_UPS)
    ]
    rows, tally = generator.rows(1, len(generator.DOCUMENTS)), campaign.Tally()
    functions = generator.load(sources, tmp_path)
    campaign.compare(
        functions, rows, lambda: (duckdb_plan, duckdb_plan.load_collection(rows)), DUCKDB, tally, samples
    )
    assert list(tally.differences.values()) == []
    assert tally.refused == (12 if samples is SAMPLES["of mixed types"] else 0)
    assert tally.answered > 200


def flattened(line):
    event = json.loads(line)
    return Record(id=event["id"], city=event["user"]["city"], coupon=event.get("coupon"))


def test_a_files_lines_are_parsed_in_the_engine(duckdb_plan, python_calls, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(LINES))
    found = duckdb_plan.read_text_file(tmp_path / "a.jsonl").map(flattened).collect()
    assert as_bag(found) == as_bag(map(flattened, LINES))
    assert ran_in_engine(duckdb_plan)
    assert not python_calls


def spent(lines):
    bought = lines.map(json.loads).filter(lambda e: e["kind"] == "buy")
    return bought.map(lambda e: (e["user"]["id"], e["amount"])).reduce_by_key(
        lambda t: t[0], lambda a, b: (a[0], a[1] + b[1])
    )


def test_the_operators_after_a_parsing_map_look_into_its_result(engine_plan):
    assert sorted(spent(engine_plan.load_collection(LINES)).collect()) == [(0, 9.0), (1, 7.5), (2, 6.0)]
    assert all(op["translated"] for op in entries_with_functions(engine_plan))


def test_a_list_is_flattened(duckdb_plan):
    events = duckdb_plan.load_collection(LINES).map(json.loads)
    found = events.flat_map(lambda e: [(e["id"], item["sku"]) for item in e["items"]]).collect()
    assert sorted(found) == [(e["id"], item["sku"]) for e in EVENTS for item in e["items"]]
    assert ran_in_engine(duckdb_plan)


def test_a_type_that_the_first_rows_lack_is_kept(duckdb_plan):
    lines = ['{"a": 1}'] * 1500 + ['{"a": "1"}', '{"a": 1.0}', '{"a": [1]}']
    found = duckdb_plan.load_collection(lines).map(json.loads).map(lambda d: d["a"]).collect()
    assert as_bag(found) == as_bag(json.loads(line)["a"] for line in lines)


def test_a_line_that_is_not_json_fails_the_map_that_parses_it(duckdb_plan):
    with pytest.raises(FunctionError, match=r"function of map at .* raised JSONDecodeError"):
        spent(duckdb_plan.load_collection([*LINES, '{"kind": "view",}'])).collect()


def test_a_filter_that_changes_the_document_stays_python(duckdb_plan):
    events = duckdb_plan.load_collection(LINES).map(json.loads).filter(lambda e: e.pop("coupon", True))
    assert set(events.map(lambda e: "coupon" in e).collect()) == {False}


def test_a_parsed_document_may_have_several_readers(duckdb_plan):
    bought = duckdb_plan.load_collection(LINES).map(json.loads).filter(lambda e: e["id"] < 2)
    found = bought.map(lambda e: e["kind"]).union(bought.map(lambda e: e["user"]["city"])).collect()
    assert sorted(found) == ["Tromsø", "Tromsø", "buy", "view"]


@pytest.mark.parametrize(
    "line", ['{"a": ' + "[" * 60 + "]" * 60 + "}", json.dumps({f"k{n}": n for n in range(90)})]
)
def test_a_text_of_very_many_parts_stays_python(duckdb_plan, line):
    keys = list(json.loads(line))
    found = duckdb_plan.load_collection([line]).map(lambda text: sum(key in json.loads(text) for key in keys))
    assert found.collect() == [len(keys)]
    assert "so many parts" in entries_with_functions(duckdb_plan)[0]["note"]


def test_other_keys_may_come_and_go_without_a_call_of_python(duckdb_plan, python_calls):
    lines = ['{"i": [1], "id": 1, "idle": {"id": 2}, "kind": "a"}'] * 1000
    lines += [
        '{"é": 1, "id": 2, "x": null, "\\u00e9": 2, "kind": "b", "ids": [[]], "kin": 1, "": 0}',
        '{"id":3,"kind":""}',
    ]
    found = duckdb_plan.load_collection(lines).map(json.loads).map(lambda d: (d["id"], d["kind"]))
    assert set(found.collect()) == {(1, "a"), (2, "b"), (3, "")}
    assert not python_calls
