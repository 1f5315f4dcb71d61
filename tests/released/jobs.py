"""Jobs and elements that version 0.1.0 stored in `samples/`. Changing one makes its sample useless.

The samples were made by running this file with that version: `python jobs.py samples`.
"""

import sys
from datetime import date, datetime

from wayang_airflow import (
    Configuration,
    Edge,
    PageRank,
    PlanBuilder,
    Record,
    RecordType,
    Tuple2,
    WayangContext,
    col,
    count,
    lit,
    when,
)

ELEMENTS = [
    Record(id=1, day=date(2024, 2, 29), inner=Record(tags=["a"])),
    Tuple2("a", Tuple2(1, None)),
    Edge("a", "b"),
    PageRank("a", 0.25),
]
ROWS = [Record(k=n % 2, v=n + 0.5, text=f"a{n}", at=datetime(2024, 1, n + 1), tags=[n]) for n in range(4)]
V, TEXT, AT = col("v"), col("text"), col("at")

JOBS = {
    "numbers": lambda plan, rows: rows.select(
        a=(V + 1 - 2) * 3 / 4 // 5 % 6,
        b=(-V) ** 2,
        c=V.abs().floor().ceil().round(1).sqrt(),
        d=V.cast(int),
        e=when((V > 1) & ~(V <= 2) | V.is_null()).then(V.fill_null(0)).otherwise(lit(None)),
        f=col("k").is_in([1, 2]) != V.is_between(0, 1),
    ),
    "texts": lambda plan, rows: rows.with_columns(
        a=TEXT.str.to_uppercase().str.to_lowercase().str.strip_chars().str.slice(0, 2).str.len_chars(),
        b=TEXT.str.replace("a.", "b").str.replace_all("b", "c").str.split(","),
        c=TEXT.str.contains("a") | TEXT.str.starts_with("a") | TEXT.str.ends_with("1"),
        d=TEXT.str.extract(r"(\d)"),
    ).drop("v"),
    "times": lambda plan, rows: rows.select(
        a=AT.dt.year() + AT.dt.month() + AT.dt.day() + AT.dt.hour() + AT.dt.weekday(),
        b=AT.dt.truncate("1d").dt.date(),
        c=AT.dt.strftime("%Y"),
        d=col("tags").list.len(),
    ).rename({"a": "z"}),
    "aggregates": lambda plan, rows: (
        rows.filter(V >= 0)
        .check("positive", V > 0)
        .group_by("k")
        .agg(n=count(), a=V.sum(), b=V.mean(), c=V.min(), d=V.max(), e=V.median(), f=TEXT.n_unique())
        .sort([col("a").desc(), "k"])
        .limit(5)
    ),
    "joins": lambda plan, rows: (
        rows.join_records(rows.drop_duplicates("k", keep_max="v").select("k", "v"), on="k", how="left")
        .union(rows.join_records(rows.select("k", "v"), on="k"))
        .distinct()
        .sample(3, seed=1)
    ),
    "sql": lambda plan, rows: plan.sql("select k, sum(v) as v from t where v > 1 group by k", t=rows),
    "functions": lambda plan, rows: (
        (words := plan.load_collection(["a b", "c"]).flat_map(str.split).map_partitions(list).filter(len))
        .reduce_by_key(len, max)
        .intersect(words)
        .join(len, words.cartesian(words).zip_with_id().map(str), len)
        .co_group(len, words.group_by_key(len), len)
        .count()
    ),
    "loops": lambda plan, rows: (
        (plan.load_collection([(1, 2)], RecordType(a=int, b=int)).repeat(2, lambda data: data.distinct()))
        .map(tuple)
        .page_rank(2)
    ),
}
if sys.version_info[:2] == (3, 11):  # a function is known by its bytecode
    JOBS["lambdas"] = lambda plan, rows: rows.filter(lambda r: r.v > 1).map(lambda r: (r.k, r.text.upper()))


def run(name, history):
    """The job's explanation."""
    properties = {"wayang.core.platforms": "local", "wayang.core.history.url": str(history)}
    plan = PlanBuilder(
        WayangContext(Configuration({**properties, "wayang.core.history.enabled": True})), name
    )
    JOBS[name](plan, plan.load_collection(ROWS)).collect()
    return plan.explanations[-1].to_dict()


if __name__ == "__main__":
    for name in JOBS:
        run(name, f"{sys.argv[1]}/history")
    PlanBuilder().load_collection(ELEMENTS).write_object_file(f"{sys.argv[1]}/elements.objects")
