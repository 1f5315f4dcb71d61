"""Every operator, beside the plain Python that says what it must give."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.conformance.elements import bag, exact, opaque, unique
from wayang_airflow import Record, Tuple2, col, count, lit, rank

ORDERS = [
    Record(id=1, city="Oslo", amount=5),
    Record(id=2, city="oslo", amount=None),
    Record(id=3, city=None, amount=7),
    Record(id=4, city="Oslo", amount=-9),
    Record(id=5, city=None, amount=7),
    Record(id=6, city="Åre", amount=2),
    Record(id=1, city="Oslo", amount=5),
]


@dataclass(frozen=True)
class Case:
    """`build` ends in the operator under test. `shape` puts a result in a form that can be compared."""

    build: Callable
    python: Callable
    shape: Callable = bag
    #: Whether it compares or hashes elements, so that every kind of element is worth a run on Spark.
    compares: bool = False


def in_order(values):
    return list(map(exact, values))


def as_groups(groups):
    return sorted(map(bag, groups))


def as_pairs_of_groups(pairs):
    return sorted((type(pair).__name__, bag(pair[0]), bag(pair[1])) for pair in pairs)


def grouped(elements, key=exact):
    groups = {}
    for element in elements:
        groups.setdefault(key(element), []).append(element)
    return list(groups.values())


def with_distinct_ids(pairs):
    assert len({pair.field0 for pair in pairs}) == len(pairs)
    return bag(pair.field1 for pair in pairs)


def pairs_where(elements, matches):
    return [Tuple2(a, b) for a in elements for b in elements if matches(a, b)]


def first(a, b):
    return a


def same(element):
    return element


#: These take elements of any kind.
ANY_ELEMENTS = {
    "read": Case(lambda d: d, list, compares=True),
    "map": Case(lambda d: d.map(lambda x: (x, 1)), lambda xs: [(x, 1) for x in xs], compares=True),
    "map, opaque": Case(lambda d: d.map(opaque(lambda x: [x])), lambda xs: [[x] for x in xs]),
    "flat_map": Case(lambda d: d.flat_map(lambda x: [x, x]), lambda xs: xs * 2),
    "map_partitions": Case(lambda d: d.map_partitions(lambda part: [*part] * 2), lambda xs: xs * 2),
    "filter": Case(lambda d: d.filter(lambda x: x), lambda xs: [x for x in xs if x], compares=True),
    "reduce_by_key": Case(lambda d: d.reduce_by_key(same, first), unique, compares=True),
    "reduce": Case(
        lambda d: d.map(lambda x: 1).reduce(lambda a, b: a + b), lambda xs: [len(xs)] if xs else []
    ),
    "group_by_key": Case(lambda d: d.group_by_key(same), grouped, as_groups, compares=True),
    "group": Case(lambda d: d.group(), lambda xs: [xs], as_groups),
    "count": Case(lambda d: d.count(), lambda xs: [len(xs)]),
    "sort, opaque": Case(lambda d: d.sort(opaque(repr)), lambda xs: sorted(xs, key=repr), in_order),
    "limit": Case(lambda d: d.limit(2), lambda xs: xs[:2], len),
    "distinct": Case(lambda d: d.distinct(), unique, compares=True),
    "union": Case(lambda d: d.union(d), lambda xs: xs * 2),
    "intersect": Case(lambda d: d.intersect(d), unique, compares=True),
    "join": Case(
        lambda d: d.join(lambda x: x is None, d, lambda x: x is None),
        lambda xs: pairs_where(xs, lambda a, b: (a is None) == (b is None)),
    ),
    "join, opaque": Case(
        lambda d: d.join(opaque(same), d, opaque(same)),
        lambda xs: pairs_where(xs, lambda a, b: exact(a) == exact(b)),
        compares=True,
    ),
    "co_group": Case(
        lambda d: d.co_group(same, d, same),
        lambda xs: [Tuple2(group, group) for group in grouped(xs)],
        as_pairs_of_groups,
    ),
    "cartesian": Case(lambda d: d.cartesian(d), lambda xs: pairs_where(xs, lambda a, b: True)),
    "sample": Case(lambda d: d.sample(100, seed=1), list),
    "zip_with_id": Case(
        lambda d: d.zip_with_id(), lambda xs: list(map(Tuple2, range(99), xs)), with_distinct_ids
    ),
    "repeat": Case(lambda d: d.repeat(2, lambda x: x.union(x)), lambda xs: xs * 4),
    "do_while": Case(
        lambda d: d.do_while(lambda n: n[0] == 0 or n[0] > 9, lambda x: (x.union(x), x.count())),
        lambda xs: xs * (4 if len(xs) > 4 else 8),
    ),
}


def joined(rows, how):
    """The rows joined on `city` with those whose id is over 3, and with one that matches nothing."""
    right = [r for r in rows if r.id > 3] + [Record(id=9, city="Bern", amount=0)]
    matches = [(a, [b for b in right if a.city is not None and a.city == b.city]) for a in rows]
    if how in ("semi", "anti"):
        return [a for a, found in matches if bool(found) == (how == "semi")]
    nothing = Record(id=None, city=None, amount=None)
    pairs = [(a, b) for a, found in matches for b in found or [nothing] * (how in ("left", "full"))]
    if how in ("right", "full"):
        pairs += [(nothing, b) for b in right if not any(b is c for _, found in matches for c in found)]
    return [
        Record(id=a.id, city=a.city or b.city, amount=a.amount, id_right=b.id, amount_right=b.amount)
        for a, b in pairs
    ]


def join_case(how):
    def build(d):
        bern = d.filter(col("id") == 6).select(id=col("id") + 3, city=lit("Bern"), amount=col("id") * 0)
        return d.join_records(d.filter(col("id") > 3).union(bern), on="city", how=how)

    return Case(build, lambda rows: joined(rows, how))


def total(rows):
    amounts = [r.amount for r in rows if r.amount is not None]
    return sum(amounts) if amounts else None


def by_city(rows):
    return grouped(rows, lambda r: r.city)


#: These take ORDERS.
RECORDS = {
    "filter, expression": Case(lambda d: d.filter(col("amount") != 5), lambda rs: rs[2:6]),
    "filter, opaque": Case(lambda d: d.filter(opaque(lambda r: r.amount != 5)), lambda rs: rs[1:6]),
    "sort": Case(
        lambda d: d.sort(lambda r: (r.id % 2, -r.id), descending=True),
        lambda rs: sorted(rs, key=lambda r: (r.id % 2, -r.id), reverse=True),
        in_order,
    ),
    "sort, columns": Case(
        lambda d: d.sort([col("city").desc(), "id"]),
        lambda rs: [rs[i] for i in (5, 1, 0, 6, 3, 2, 4)],
        in_order,
    ),
    "join, columns": Case(
        lambda d: d.join("city", d, "city"),
        lambda rs: pairs_where(rs, lambda a, b: None is not a.city == b.city),
    ),
    "group_by_key, columns": Case(lambda d: d.group_by_key("city"), by_city, as_groups),
    "project": Case(
        lambda d: d.project(["city", "id"]), lambda rs: [Record(city=r.city, id=r.id) for r in rs]
    ),
    "project_records": Case(lambda d: d.project_records(["id"]), lambda rs: [Record(id=r.id) for r in rs]),
    "select": Case(
        lambda d: d.select("id", half=col("id") / 2), lambda rs: [Record(id=r.id, half=r.id / 2) for r in rs]
    ),
    "with_columns": Case(
        lambda d: d.with_columns(id=-col("id"), old=col("id")),
        lambda rs: [Record(id=-r.id, city=r.city, amount=r.amount, old=r.id) for r in rs],
    ),
    "drop": Case(lambda d: d.drop("id", "amount"), lambda rs: [Record(city=r.city) for r in rs]),
    "rename": Case(
        lambda d: d.rename({"id": "city", "city": "id"}),
        lambda rs: [Record(city=r.id, id=r.city, amount=r.amount) for r in rs],
    ),
    "group_by, agg": Case(
        lambda d: d.group_by("city").agg(n=count(), total=col("amount").sum()),
        lambda rs: [Record(city=g[0].city, n=len(g), total=total(g)) for g in by_city(rs)],
    ),
    "agg": Case(
        lambda d: d.agg(n=col("amount").count(), least=col("city").min()),
        lambda rs: [Record(n=6, least="Oslo")],
    ),
    **{f"join_records, {how}": join_case(how) for how in ("inner", "left", "right", "full", "semi", "anti")},
    "drop_duplicates": Case(
        lambda d: d.drop_duplicates(["city"], keep_max="amount"), lambda rs: [rs[i] for i in (0, 1, 4, 5)]
    ),
    "explode": Case(
        lambda d: d.select("id", part=col("city").str.split("s")).explode("part"),
        lambda rs: [
            Record(id=r.id, part=part) for r in rs for part in (r.city.split("s") if r.city else [None])
        ],
    ),
    "unpivot": Case(
        lambda d: d.unpivot(["id", "amount"]),
        lambda rs: [Record(variable=name, value=r[name]) for r in rs for name in ("id", "amount")],
    ),
    "pivot": Case(
        lambda d: d.pivot("city", ["Oslo"], index="id", values="amount", aggregate_function="len"),
        lambda rs: [
            Record(id=g[0].id, Oslo=sum(r.city == "Oslo" for r in g)) for g in grouped(rs, lambda r: r.id)
        ],
    ),
    "join_asof": Case(
        lambda d: d.select("id", "city").join_asof(d.filter(col("id") < 4), on="id", by="city"),
        lambda rs: [Record(id=r.id, city=r.city, amount=5 if r.city == "Oslo" else None) for r in rs],
    ),
    "map_batches": Case(lambda d: d.map_batches(lambda table: table), list),
    "map_groups": Case(
        lambda d: d.group_by("city").map_groups(lambda group: group[:1].select(["city"])),
        lambda rs: [Record(city=g[0].city) for g in by_city(rs)],
    ),
    "window": Case(
        lambda d: d.select("id", n=count().over("city"), place=rank().over("city", order_by="id")),
        lambda rs: [
            Record(id=r.id, n=len(group), place=1 + sum(other.id < r.id for other in group))
            for group in by_city(rs)
            for r in group
        ],
    ),
    "check": Case(lambda d: d.check("has an amount", col("amount").is_not_null(), max_failures=1), list),
    "sql": Case(
        lambda d: d._plan.sql("select id, count(*) over (partition by city) as n from t", t=d),
        lambda rs: [Record(id=r.id, n=len(group)) for group in by_city(rs) for r in group],
    ),
}

CASES = {**ANY_ELEMENTS, **RECORDS}
#: What every operator is run on, even where a run is slow.
FEW_KINDS = ("empty", "unhashable")
