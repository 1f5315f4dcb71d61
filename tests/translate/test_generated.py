import pytest

from tests.translate import campaign, generator
from tests.translate.comparing import as_bag, elements_of
from wayang_airflow import WayangError
from wayang_airflow.sql.dialects.duckdb import DUCKDB


def tally_of(plan, engine, functions, rows):
    tally = campaign.Tally()
    campaign.compare(
        functions, rows, lambda: (plan, plan.load_collection(rows)), campaign.DIALECTS[engine], tally
    )
    return tally


@pytest.mark.slow
def test_no_generated_function_differs_from_python(sql_plan, sql_engine, tmp_path):
    tally = tally_of(sql_plan, sql_engine, generator.functions(1, 125, tmp_path), generator.rows(1, 60))
    assert tally.differences == {}
    assert tally.answered > 4000
    assert tally.guarded > 500


def test_a_wrong_primitive_is_noticed(duckdb_plan, monkeypatch):
    def rounded(r):
        return round(r.x)

    rounded.source, rounded.digits = "round(r.x)", None
    monkeypatch.setitem(DUCKDB.functions, "rint", "round({0})")
    [difference] = tally_of(
        duckdb_plan, "local.arrow", [rounded], generator.rows(1, 200)
    ).differences.values()
    assert "Python gives" in difference


def outcome(function, row):
    try:
        return function(row), None
    except Exception as error:
        return None, error


@pytest.mark.slow
def test_whole_jobs_give_pythons_values_and_failures(duckdb_plan, tmp_path):
    table = generator.rows(2, 40)
    rows, failures = elements_of(table), 0
    for function in generator.functions(2, 16, tmp_path):
        outcomes = [outcome(function, row) for row in rows]
        fine = [error is None for _, error in outcomes]
        found = duckdb_plan.load_collection(table.filter(fine)).map(function).collect()
        expected = [value for value, error in outcomes if error is None]
        assert as_bag(found, function.digits) == as_bag(expected, function.digits), function.source
        if not all(fine):
            failures += 1
            with pytest.raises(WayangError) as raised:
                duckdb_plan.load_collection(table).map(function).collect()
            assert type(raised.value.__cause__) in {type(error) for _, error in outcomes}, function.source
    assert failures > 5
