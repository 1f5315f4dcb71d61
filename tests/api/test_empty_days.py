"""With no rows, an opaque function shows no columns. The job goes on where it can be right."""

import pytest

from wayang_airflow import PlanError, Record, col

SHOPS = [Record(shop=1, city="Oslo")]
TOTALS = "select city, sum(amount) as total from t where upper(state) = 'PAID' and amount > 0 group by city"


def opaque(row):
    print(end="")
    return row


def sales(plan):
    return plan.load_collection([]).map(opaque)


STEPS = {
    "nothing": lambda rows: rows,
    "filter": lambda rows: rows.filter(col("city") != "").sort("city").limit(5),
    "columns": lambda rows: rows.with_columns(one=1).distinct(),
    "union": lambda rows: rows.union(rows),
    "check": lambda rows: rows.check("has a city", col("city").is_not_null()),
    "second join": lambda rows: rows.join_records(rows.select("shop"), on="shop"),
}


@pytest.mark.parametrize("step", STEPS)
def test_sql_after_a_join_gives_no_rows(plan, step):
    shops = plan.load_collection(SHOPS)
    for joined in (sales(plan).join_records(shops, on="shop"), shops.join_records(sales(plan), on="shop")):
        assert plan.sql(TOTALS, t=STEPS[step](joined)).collect() == []


def test_list_methods_take_a_column_that_no_row_has_shown(plan):
    items = col("items").list
    values = [items.sum(), items.first() + 1, items.contains(1), items.join(""), items.sort(), items.len()]
    named = {f"v{n}": value for n, value in enumerate(values)}
    assert sales(plan).select(**named).collect() == []
    assert [set(row) for row in plan.load_collection([Record(items=None)]).select(**named).collect()] == [
        {None}
    ]


def test_a_left_join_keeps_its_rows_and_warns(plan):
    joined = plan.load_collection(SHOPS).join_records(sales(plan), on="shop", how="left")
    query = "select city, coalesce(sum(t.amount), 0) as total from t where amount is null group by city"
    assert plan.sql(query, t=joined).collect() == [Record(city="Oslo", total=0)]
    assert joined.collect() == SHOPS
    assert "the result may lack them" in plan.explanations[-1].to_dict()["warnings"][0]


def test_only_a_table_that_lost_columns_gets_them(make_plan):
    plan = make_plan()
    shops = plan.load_collection(SHOPS)
    joined = sales(plan).join_records(shops, on="shop")
    for query, table in (
        ("select s.amount from t, s", joined),
        ("select amount from t", joined.select("city")),
    ):
        with pytest.raises(PlanError, match="amount"):
            plan.sql(query, t=table, s=shops).collect()


def test_where_a_guess_could_be_wrong_the_error_says_to_declare_them(make_plan):
    plan = make_plan()
    shops = plan.load_collection(SHOPS)
    for joined in (
        sales(plan).join_records(shops, on="shop", how="right"),
        shops.select("shop").join_records(sales(plan), on="shop", how="left").join_records(shops, on="shop"),
    ):
        with pytest.raises(PlanError, match=r"No rows reached join_records.*with_record_type"):
            plan.sql("select city_right from t", t=joined).collect()
