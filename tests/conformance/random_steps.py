"""The steps that random plans are made of. Each takes and gives rows of (k, v, s), so any may follow any.

A step is `(chance, f) -> (on a plan, on a list)`. `f` hides a function from the translator, or does not.
"""

from functools import reduce
from itertools import accumulate, product

from tests.conformance.cases import grouped
from tests.conformance.elements import unique
from wayang_airflow import ExtendedFunction, Record, RecordType, coalesce, col, count, lit, rank, struct, when

COLUMNS = RecordType(k=int, v=int, s=str)


def row(k, v, s):
    return Record(k=k, v=v, s=s)


def nulls_last(value):
    return value is None, value


def whole_order(r):
    return r.v, r.k is None, r.k or 0, r.s is None, r.s or ""


class AddCount(ExtendedFunction):
    def open(self, ctx):
        [self.extra] = ctx.get_broadcast("count")

    def apply(self, r):
        return Record(k=r.k, v=r.v + self.extra, s=r.s)


def map_rows(chance, f):
    n = chance.randint(2, 7)
    change = chance.choice(
        [
            lambda r: Record(k=r.v % n, v=r.v // n - 3, s=r.s),
            lambda r: Record(k=None if r.k is None else -r.k, v=r.v, s=r.s and r.s.upper()),
            lambda r: Record(k=r.k, v=len(r.s or "") - r.v, s=f"{r.k}"),
        ]
    )
    return lambda d: d.map(f(change)), lambda rows: [change(r) for r in rows]


def through_tuples(chance, f):
    def on_plan(d):
        return (
            d.map(f(lambda r: (r.s, (r.k, r.v + 1))))
            .map(f(lambda t: (*t[1], t[0])))
            .with_record_type(COLUMNS)
        )

    return on_plan, lambda rows: [row(r.k, r.v + 1, r.s) for r in rows]


def filter_by_function(chance, f):
    n = chance.randint(0, 3)
    keep = chance.choice(
        [lambda r: r.k != n, lambda r: r.v % 3 != n, lambda r: r.s or r.k, lambda r: r.v > -n]
    )
    return lambda d: d.filter(f(keep)), lambda rows: [r for r in rows if keep(r)]


def filter_by_expression(chance, f):
    n = chance.randint(0, 3)
    condition, keep = chance.choice(
        [
            (col("k") != n, lambda r: r.k is not None and r.k != n),
            (col("k").is_null() | (col("v") >= n), lambda r: r.k is None or r.v >= n),
            (~col("s").is_in(["a", ""]), lambda r: r.s not in (None, "a", "")),
            (col("v").between(-9, 5 * n), lambda r: -9 <= r.v <= 5 * n),
        ]
    )
    return lambda d: d.filter(condition), lambda rows: [r for r in rows if keep(r)]


def divide_after_filter(chance, f):
    def on_plan(d):
        return d.filter(f(lambda r: r.v != 0)).with_columns(v=lit(40) // col("v"))

    return on_plan, lambda rows: [row(r.k, 40 // r.v, r.s) for r in rows if r.v != 0]


def flat_map(chance, f):
    def spread(r):
        return [Record(k=r.k, v=r.v + i, s=r.s) for i in range(r.v % 3)]

    return lambda d: d.flat_map(f(spread)), lambda rows: [out for r in rows for out in spread(r)]


def map_partitions(chance, f):
    return lambda d: d.map_partitions(lambda part: (r for r in part if r.v % 4)), lambda rs: [
        r for r in rs if r.v % 4
    ]


def edit_columns(chance, f):
    def on_plan(d):
        wide = d.with_columns(x=when(col("v") > 2).then(col("k")).otherwise(col("v") % 3), y=col("v") * 2)
        return wide.drop("k").rename({"x": "k"}).select("k", "v", "s")

    return on_plan, lambda rows: [row(r.k if r.v > 2 else r.v % 3, r.v, r.s) for r in rows]


def aggregate(chance, f):
    def on_list(rows):
        groups = grouped(rows, lambda r: r.k)
        texts = [[r.s for r in group if r.s is not None] for group in groups]
        return [
            row(g[0].k, sum(r.v for r in g) + len(g), max(t, default=None)) for g, t in zip(groups, texts)
        ]

    return lambda d: d.group_by("k").agg(v=col("v").sum() + count(), s=col("s").max()), on_list


def reduce_by_key(chance, f):
    def merge(a, b):
        return Record(k=a.k, v=a.v + b.v, s=a.s)

    def on_list(rows):
        return [reduce(merge, group) for group in grouped(rows, lambda r: (r.k, r.s))]

    return lambda d: d.reduce_by_key(f(lambda r: (r.k, r.s)), f(merge)), on_list


def group_by_key(chance, f):
    def summary(group):
        return Record(k=len(group), v=min(r.v for r in group), s=group[0].s)

    key = chance.choice(["s", f(lambda r: r.s)])
    return lambda d: d.group_by_key(key).map(f(summary)), lambda rs: [
        *map(summary, grouped(rs, lambda r: r.s))
    ]


def distinct(chance, f):
    return lambda d: d.distinct(), unique


def drop_duplicates(chance, f):
    def on_list(rows):
        return [max(g, key=lambda r: (r.v, r.s is not None, r.s or "")) for g in grouped(rows, lambda r: r.k)]

    return lambda d: d.drop_duplicates(["k"], keep_max="v"), on_list


def window(chance, f):
    order = [col("v").desc(), "s"]
    expr, on_group = chance.choice(
        [
            (col("v") - col("v").min().over("k"), lambda vs: [v - min(vs) for v in vs]),
            (col("v").cum_sum().over("k", order_by=order) % 50, lambda vs: [v % 50 for v in accumulate(vs)]),
            (col("v").shift(fill_value=0).over("k", order_by=order), lambda vs: [0, *vs[:-1]]),
            (
                col("v").rolling_sum(2, min_samples=1).over("k", order_by=order),
                lambda vs: [v + before for v, before in zip(vs, [0, *vs])],
            ),
            (rank().over("k", order_by=order[0]), lambda vs: [vs.index(v) + 1 for v in vs]),
        ]
    )

    def on_list(rows):
        groups = grouped(sorted(rows, key=lambda r: (-r.v, nulls_last(r.s))), lambda r: r.k)
        return [row(r.k, v, r.s) for g in groups for r, v in zip(g, on_group([r.v for r in g]))]

    return lambda d: d.with_columns(v=expr), on_list


def top(chance, f):
    n = chance.randint(0, 9)
    if chance.random() < 0.5:
        return lambda d: d.sort(f(whole_order)).limit(n), lambda rows: sorted(rows, key=whole_order)[:n]
    return (
        lambda d: d.sort([col("v").desc(), "k", "s"]).limit(n),
        lambda rows: sorted(rows, key=lambda r: (-r.v, nulls_last(r.k), nulls_last(r.s)))[:n],
    )


def with_ids_and_back(chance, f):
    return lambda d: d.sample(10_000).zip_with_id().map(f(lambda pair: pair.field1)), list


def repeat(chance, f):
    rounds, (body, on_list) = (
        chance.randint(0, 2),
        chance.choice([map_rows, edit_columns, aggregate])(chance, f),
    )
    return lambda d: d.repeat(rounds, body), lambda rows: reduce(
        lambda done, _: on_list(done), range(rounds), rows
    )


def explode(chance, f):
    def on_plan(d):
        return d.with_columns(s=col("s").str.replace("a", "x,y").str.split(",")).explode("s")

    return on_plan, lambda rs: [row(r.k, r.v, s) for r in rs for s in (["x", "y"] if r.s == "a" else [r.s])]


def unnest(chance, f):
    return lambda d: d.select("k", both=struct("v", "s")).unnest("both"), list


def check(chance, f):
    condition = chance.choice([col("v") > 3, f(lambda r: r.v > 3), col("v").max() > 3])
    return lambda d: d.check("large", condition, max_failures=10**6), list


def unpivot(chance, f):
    def on_plan(d):
        wide = d.with_columns(w=col("v") * 2)
        return wide.unpivot(["v", "w"], index="k").select("k", v="value", s="variable")

    return on_plan, lambda rows: [out for r in rows for out in (row(r.k, r.v, "v"), row(r.k, r.v * 2, "w"))]


def pivot(chance, f):
    def on_plan(d):
        signed = d.with_columns(up=col("v") > 0)
        wide = signed.pivot("up", [True, False], index="s", values="v", aggregate_function="len")
        return wide.select(k="true", v="false", s="s")

    def on_list(rows):
        groups = grouped(rows, lambda r: r.s)
        return [row(sum(r.v > 0 for r in g), sum(r.v <= 0 for r in g), g[0].s) for g in groups]

    return on_plan, on_list


def map_batches(chance, f):
    size, declared = chance.choice([None, 3]), chance.choice([None, COLUMNS])
    return (
        lambda d: d.map_batches(
            lambda t: t.take([*range(len(t))] * 2), batch_size=size, record_type=declared
        ).with_record_type(COLUMNS),
        lambda rows: rows * 2,
    )


def map_groups(chance, f):
    return (
        lambda d: d.group_by("k").map_groups(lambda t: t[: 0 if len(t) % 2 else len(t)], record_type=COLUMNS),
        lambda rows: [r for g in grouped(rows, lambda r: r.k) if len(g) % 2 == 0 for r in g],
    )


def join_asof(chance, f):
    def text_for(r, others):
        earlier = [o for o in others if r.k is not None and o.k == r.k and o.v <= r.v]
        return max(earlier, key=lambda o: (o.v, o.s is not None, o.s or "")).s if earlier else None

    return (
        lambda a, b: a.join_asof(b, on="v", by="k").select("k", "v", s="s_right"),
        lambda a, b: [row(r.k, r.v, text_for(r, b)) for r in a],
    )


def union(chance, f):
    return lambda a, b: a.union(b), lambda a, b: a + b


def intersect(chance, f):
    return lambda a, b: a.intersect(b), lambda a, b: [r for r in unique(a) if r in b]


def join(chance, f):
    def merged(pair):
        return Record(k=pair[0].k, v=pair[0].v - pair[1].v, s=pair[1].s)

    return (
        lambda a, b: a.join(f(lambda r: r.k), b, f(lambda r: r.k)).map(f(merged)),
        lambda a, b: [merged(pair) for pair in product(a, b) if pair[0].k == pair[1].k],
    )


def co_group(chance, f):
    def summary(sides):
        return Record(k=len(sides[0]), v=sum(r.v for r in sides[1]), s=(sides[0] + sides[1])[0].s)

    def on_lists(a, b):
        keys = {r.s for r in a + b}
        return [summary([[r for r in side if r.s == key] for side in (a, b)]) for key in keys]

    return lambda a, b: a.co_group(f(lambda r: r.s), b, f(lambda r: r.s)).map(summary), on_lists


def join_records(chance, f):
    how = chance.choice(["inner", "left", "right", "full", "semi", "anti"])

    def on_plans(a, b):
        joined = a.join_records(b, on="k", how=how)
        return (
            joined
            if how in ("semi", "anti")
            else joined.select("k", v=coalesce(col("v"), lit(7)), s="s_right")
        )

    def on_lists(a, b):
        def matches(r, others):
            return [other for other in others if r.k is not None and r.k == other.k]

        if how in ("semi", "anti"):
            return [r for r in a if bool(matches(r, b)) == (how == "semi")]
        return [
            *(row(r.k, r.v, other.s) for r in a for other in matches(r, b)),
            *(row(r.k, r.v, None) for r in a if how in ("left", "full") and not matches(r, b)),
            *(row(r.k, 7, r.s) for r in b if how in ("right", "full") and not matches(r, a)),
        ]

    return on_plans, on_lists


def broadcast(chance, f):
    return (
        lambda a, b: a.map(AddCount()).with_broadcast(b.count(), "count"),
        lambda a, b: [row(r.k, r.v + len(b), r.s) for r in a],
    )


ONE_INPUT = (
    *(map_rows, map_rows, through_tuples, filter_by_function, filter_by_expression, filter_by_expression),
    *(divide_after_filter, flat_map, map_partitions, edit_columns, aggregate, reduce_by_key, group_by_key),
    *(explode, unnest, check, unpivot, pivot, map_batches, map_groups),
    *(distinct, drop_duplicates, window, top, with_ids_and_back, repeat),
)
TWO_INPUTS = (union, intersect, join, co_group, join_records, join_records, join_asof, broadcast)
