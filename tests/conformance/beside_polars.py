"""Seeded rows, and our calls beside those of Polars that mean the same."""

import datetime as dt
import hashlib
import json
import random
from decimal import Decimal
from math import inf, nan

import polars as pl
import pyarrow as pa

from wayang_airflow import col, concat_str, count, dense_rank, greatest, least, lit, rank, row_number, struct

DOCUMENT = pa.struct(
    {"id": pa.int64(), "tags": pa.list_(pa.string()), "rows": pa.list_(pa.struct({"x": pa.float64()}))}
)
_DOCUMENTS = [
    {"id": 7, "tags": ["é", None], "rows": [{"x": 1.5}, None, {}]},
    {"id": None, "tags": [], "a b": {"c": [True, 2]}},
    {},
    None,
]
_NUMBERS, _FLOATS, _TEXTS = [3, -2, 0, 3, 40], [1.5, -2.25, 0.0, 8.0, nan], ["a", "B", "", "é", "😀"]
_VALUES = {
    "k": (pa.string(), ["x", "X", "y", "z"]),
    "t": (pa.int64(), [1, 2, 3, 4]),
    "n": (pa.int64(), _NUMBERS),
    "f": (pa.float64(), _FLOATS),
    "wide": (pa.float64(), [*_FLOATS, inf, -inf, 1e-3]),
    "m": (pa.decimal128(9, 2), [Decimal("0.10"), Decimal("-7.25"), Decimal("0.00")]),
    "s": (pa.string(), _TEXTS),
    "b": (pa.bool_(), [True, False]),
    "d": (pa.date32(), [dt.date(2024, 2, 29), dt.date(1969, 1, 1), dt.date(2025, 1, 1)]),
    "j": (pa.string(), [json.dumps(document) for document in _DOCUMENTS]),
}
_LISTS = {"ns": (pa.int64(), _NUMBERS), "fs": (pa.float64(), _FLOATS), "ss": (pa.string(), _TEXTS)}


def random_table(seed, rows=90):
    """`t` has ties. The key "void" has only NULLs, and "one" has one row."""
    chance = random.Random(seed)
    drawn = {name: chance.choices([*values, None], k=rows) for name, (_, values) in _VALUES.items()}
    for name, (_, values) in _LISTS.items():
        lists = [chance.choices([*values, None], k=chance.randrange(5)) for _ in range(rows)]
        drawn[name] = [chance.choice([items, items, items, None]) for items in lists]
    for values in drawn.values():
        values[:2] = None, None
    drawn["k"][:3] = "void", "void", "one"
    types = {name: type for name, (type, _) in _VALUES.items()}
    types |= {name: pa.list_(type) for name, (type, _) in _LISTS.items()}
    return pa.table({"id": range(rows), **{name: pa.array(drawn[name], types[name]) for name in drawn}})


def _unless_empty(name, total):
    """Of no values, our aggregates are NULL."""
    return pl.when(pl.col(name).count() > 0).then(total)


def _sorted(name):
    return pl.col(name).sort(nulls_last=True)


def _by_score(name, by, descending):
    """Our ties go to the least or greatest value."""
    return pl.col(name).sort_by(by, name, descending=descending, nulls_last=True).first()


AGGREGATES = {
    "count": (count(), pl.len()),
    **{f"sum {c}": (col(c).sum(), _unless_empty(c, pl.col(c).sum())) for c in "nfm"},
    **{f"mean {c}": (col(c).mean(), pl.col(c).mean()) for c in "nf"},
    **{f"min {c}": (col(c).min(), pl.col(c).min()) for c in "nsd"},
    "max f": (col("f").max(), pl.col("f").nan_max()),
    "std": (col("n").std(), pl.col("n").std()),
    "median": (col("n").median(), pl.col("n").median()),
    "n_unique": (col("s").n_unique(), pl.col("s").drop_nulls().n_unique()),
    "any": (col("b").any(), _unless_empty("b", pl.col("b").any())),
    "min_by": (col("s").min_by("id"), pl.col("s").min_by("id")),
    "max_by": (col("f").max_by("id"), pl.col("f").max_by("id")),
    "min_by, ties": (col("s").min_by("t"), _unless_empty("t", _by_score("s", "t", False))),
    "max_by, ties": (col("n").max_by("f"), _unless_empty("f", _by_score("n", "f", True))),
}
#: Over a window, Spark computes these in Python.
FROM_LISTS = {
    **{
        f"quantile {c} {share} {way}": (col(c).quantile(share, way), pl.col(c).quantile(share, way))
        for way in ("nearest", "lower", "higher", "midpoint", "linear")
        for c, share in (("n", 0.5), ("f", 0.3))
    },
    **{f"quantile {share}": (col("n").quantile(share), pl.col("n").quantile(share)) for share in (0, 1)},
}
IMPLODED = {
    "implode": (col("f").implode(), _sorted("f")),
    "implode in order": (
        col("s").implode(order_by=col("t").desc()),
        pl.col("s").sort_by("t", "s", descending=[True, False], nulls_last=True),
    ),
}


def _same(method, names, *args, **options):
    return {
        f"{method} {name} {args} {options}": tuple(
            getattr(column(name), method)(*args, **options) for column in (col, pl.col)
        )
        for name in names
    }


#: For rows that are sorted already.
IN_ORDER = {
    **_same("shift", "nsd"),
    **_same("shift", "f", -2),
    **_same("shift", "n", 2, fill_value=9),
    **_same("diff", "nf"),
    **_same("cum_sum", "nfm"),
    **_same("cum_min", "nd"),
    **_same("cum_max", "n"),
    **_same("cum_count", "f"),
    **_same("rolling_sum", "nf", 2),
    **_same("rolling_mean", "nf", 3, min_samples=1),
    **_same("rolling_min", "n", 2),
    **_same("rolling_max", "n", 3, min_samples=1),
    **_same("first", "s"),
    **_same("last", "fb"),
    "cum_max f": (
        col("f").cum_max(),
        pl.col("f").fill_nan(inf).cum_max().replace(inf, nan),
    ),
    "row_number": (row_number(), pl.int_range(1, pl.len() + 1)),
    "nested": (col("n").diff().abs().cum_sum(), pl.col("n").diff().abs().cum_sum()),
    "beside an aggregate": (col("n").cum_sum() - col("n").min(), pl.col("n").cum_sum() - pl.col("n").min()),
}
#: PostgreSQL has no IGNORE NULLS.
FILLS = {**_same("forward_fill", "fbs"), **_same("forward_fill", "n", 1)}
RANKS = {
    "rank": (rank(), pl.col("place").rank("min")),
    "dense_rank": (dense_rank(), pl.col("place").rank("dense")),
}


def _digest(name):
    return pl.col("s").map_elements(lambda text: hashlib.new(name, text.encode()).hexdigest(), pl.String)


VALUES = {
    **_same("sign", ["n", "wide"]),
    **_same("sin", ["n", "wide"]),
    **_same("cos", ["wide"]),
    "log2": ((col("f").abs() + 1).log2(), (pl.col("f").abs() + 1).log(2)),
    "concat_str": (
        concat_str("s", "n", lit("!"), separator="-"),
        pl.concat_str("s", "n", pl.lit("!"), separator="-"),
    ),
    "concat_str, no NULLs": (
        concat_str(["s", "b", "d"], separator=", ", ignore_nulls=True),
        pl.concat_str(["s", "b", "d"], separator=", ", ignore_nulls=True),
    ),
    "greatest": (greatest("n", "t", 1), pl.max_horizontal("n", "t", 1)),
    "greatest text": (greatest("s", "k"), pl.max_horizontal("s", "k")),
    "greatest NaN": (
        greatest("f", "n"),
        pl.when(pl.col("f").is_nan()).then(nan).otherwise(pl.max_horizontal("f", "n")),
    ),
    "least": (least("f", "n"), pl.min_horizontal("f", "n")),
    "md5": (col("s").str.md5(), _digest("md5")),
    "sha256": (col("s").str.sha256(), _digest("sha256")),
    **{
        f"contains {c}": (
            col(f"{c}s").list.contains(col(c)),
            pl.when(pl.col(c).is_not_null()).then(pl.col(f"{c}s").list.contains(pl.col(c))),
        )
        for c in "nfs"
    },
    **{
        f"join {skips}": tuple(c("ss").list.join("+", ignore_nulls=skips) for c in (col, pl.col))
        for skips in (True, False)
    },
    **{f"list.sum {c}": (col(c).list.sum(), pl.col(c).list.sum()) for c in ("ns", "fs")},
    **{
        f"list.sort {c} {down}": (
            col(c).list.sort(descending=down),
            pl.col(c).list.sort(descending=down, nulls_last=True),
        )
        for c in ("fs", "ss")
        for down in (False, True)
    },
    **{
        f"unique {c}": (col(c).list.unique(), pl.col(c).list.unique().list.sort(nulls_last=True))
        for c in _LISTS
    },
    **{
        f"unique in order {c}": tuple(each(c).list.unique(maintain_order=True) for each in (col, pl.col))
        for c in _LISTS
    },
}
#: PostgreSQL has no structs, and cannot change a list's items.
NESTED = {
    "struct": (struct("n", "ss", x=struct("s")), pl.struct("n", "ss", x=pl.struct("s"))),
    "contains a float": (col("ns").list.contains(0.5), pl.col("ns").cast(pl.List(float)).list.contains(0.5)),
}
#: Spark computes these in Python.
JSON = {
    **{
        path: tuple(c("j").str.json_path_match(path) for c in (col, pl.col))
        for path in ("$.id", "$.tags[0]", "$.rows[0].x", "$['a b'].c", "$.tags[-1]", "$.absent")
    },
    "json_decode": (
        col("j").str.json_decode(DOCUMENT),
        pl.col("j").str.json_decode(pl.from_arrow(pa.array([], DOCUMENT)).dtype),
    ),
}
