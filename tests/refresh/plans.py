"""Plans over sales and shops, drawn as some row-by-row steps and then one of the marts."""

import zlib
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow import Record, RecordType, col, count, row_number

TOTALS = {
    "n": count(),
    "units": col("units").sum(),
    "amount": col("amount").sum(),
    "mean": col("amount").mean(),
    "mean_units": col("units").mean(),
    "low": col("amount").min(),
    "last": col("at").max(),
}
EXACT = {
    "shops": col("shop").sum(),
    "known": col("shop").count(),
    "mean": col("shop").mean(),
    "money": col("units").cast(pa.decimal128(9, 2)).sum(),
}


def is_kept(row):
    return zlib.compress(b"%d" % row.id)[-1] % 7 != 0


def with_more_units(batch, more):
    return batch.set_column(batch.schema.get_field_index("units"), "units", pc.add(batch["units"], more))


def spread(group):
    return pa.table({"day": group["day"][:1], "spread": [pc.max(group["units"]).as_py() - len(group)]})


#: Each keeps the columns of the sales. `k` is a literal that a history may edit.
STEPS = {
    "filter": lambda rows, k: rows.filter(col("id") % 9 != k),
    "lambda filter": lambda rows, k: rows.filter(lambda row: row.id % 8 != k),
    "columns": lambda rows, k: rows.with_columns(amount=col("amount") * 2 + k),
    "day of time": lambda rows, k: rows.with_columns(day=col("at").dt.date()),
    "lambda map": lambda rows, k: rows.map(lambda row: Record(**{**row.as_dict(), "units": row.units + k})),
    "python filter": lambda rows, k: rows.filter(is_kept).with_deterministic(str(k)),
    "union": lambda rows, k: rows.union(rows.filter(col("units") > 6 + k)),
    "check": lambda rows, k: rows.check("has an id", col("id") >= -k),
    "sql filter": lambda rows, k: rows._plan.sql("SELECT * FROM t WHERE id % 7 <> $k", {"k": k}, t=rows),
}


def sql(text):
    return lambda sales, shops: sales._plan.sql(
        text, sales=sales, **{"shops": shops} if "shops" in text else {}
    )


def joined(how):
    return lambda sales, shops: sales.join_records(shops, on="shop", how=how)


def summed(a, b):
    return a[0], a[1] + b[1], max(a[2], b[2])


MARTS = {
    "copy": lambda sales, shops: sales,
    "few columns": lambda sales, shops: sales.select("city", "amount"),
    "daily totals": lambda sales, shops: sales.group_by("day").agg(**TOTALS),
    "totals by city and shop": lambda sales, shops: sales.group_by("city", "shop").agg(**TOTALS),
    "grand total": lambda sales, shops: sales.agg(**TOTALS),
    "large totals": lambda sales, shops: (
        sales.group_by("day", "city").agg(units=col("units").sum()).filter(col("units") > 8)
    ),
    "best shops": lambda sales, shops: (
        sales.group_by("shop").agg(u=col("units").sum()).sort([col("u").desc(), col("shop")]).limit(2)
    ),
    "totals of totals": lambda sales, shops: (
        sales.group_by("day", "shop").agg(u=col("units").sum()).group_by("day").agg(mid=col("u").median())
    ),
    "medians": lambda sales, shops: sales.group_by("day").agg(
        mid=col("amount").median(), cities=col("city").n_unique()
    ),
    "medians by city": lambda sales, shops: sales.group_by("city").agg(mid=col("units").median()),
    "running total with ties": lambda sales, shops: sales.with_columns(
        so_far=col("units").cum_sum().over("shop", order_by="day"), of_day=count().over("shop", "day")
    ),
    "first of the day": lambda sales, shops: sales.filter(row_number().over("day", order_by="units") == 1),
    "latest and highest": lambda sales, shops: sales.group_by("shop").agg(
        last=col("city").max_by("at"), high=col("units").quantile(0.9)
    ),
    "distinct": lambda sales, shops: sales.select("day", "city").distinct(),
    "latest": lambda sales, shops: sales.drop_duplicates(["shop"], keep_max="at"),
    **{f"{how} join": joined(how) for how in ("inner", "left", "right", "full", "semi", "anti")},
    **{
        f"totals of a {how} join": lambda sales, shops, how=how: (
            joined(how)(sales, shops).group_by("day", "region").agg(**TOTALS)
        )
        for how in ("inner", "left")
    },
    "medians of a left join": lambda sales, shops: (
        joined("left")(sales, shops).group_by("day", "region").agg(mid=col("units").median())
    ),
    "share of the day": lambda sales, shops: sales.join_records(
        sales.group_by("day").agg(total=col("units").sum()), on="day"
    ),
    "top of the day": lambda sales, shops: sales.filter(row_number().over("day", order_by="units") <= 2),
    "running total": lambda sales, shops: (
        sales.with_columns(so_far=col("units").cum_sum().over("shop", order_by="day"))
        .check("has a time", col("at").is_not_null())
        .select("shop", "units", "so_far")
    ),
    "reducer": lambda sales, shops: (
        sales.map(lambda row: (row.day, row.units, row.id))
        .reduce_by_key(lambda item: item[0], summed)
        .map(lambda item: Record(day=item[0], units=item[1], last=item[2]))
    ),
    "lambda join": lambda sales, shops: sales.join(lambda a: a.shop, shops, lambda b: b.shop).map(
        lambda pair: Record(id=pair[0].id, shop=pair[0].shop, region=pair[1].region)
    ),
    "sql totals": sql(
        'SELECT "at"::DATE AS d, city, sum(units) AS u, avg(amount) AS a, count(*) FILTER (units > 3) AS n '
        "FROM sales GROUP BY d, 2 HAVING count(*) < 9"
    ),
    "sql totals of a join": sql(
        "SELECT region, sum(units * size) / count(*) AS r, max(day) AS last "
        "FROM sales JOIN shops USING (shop) GROUP BY ALL"
    ),
    "sql top of the day": sql(
        "SELECT day, id, units FROM sales "
        "QUALIFY row_number() OVER (PARTITION BY day ORDER BY units DESC, id) <= 2"
    ),
    "sql running total": sql(
        "SELECT shop, id, sum(units) OVER (PARTITION BY shop ORDER BY id) AS so_far FROM sales"
    ),
    "sql left join": sql("SELECT s.id, s.shop, h.region FROM sales s LEFT JOIN shops h ON s.shop = h.shop"),
    "sql totals of a union": sql(
        "SELECT shop, sum(n) AS n FROM (SELECT shop, -1 AS n FROM sales UNION ALL SELECT units, 1 FROM "
        "sales) GROUP BY shop"
    ),
    "sql self join": sql(
        "SELECT a.day, a.id, b.units FROM sales a JOIN sales b ON a.day = b.day AND a.id < b.id"
    ),
    "sql union": sql("SELECT shop, units FROM sales UNION ALL SELECT shop, size FROM shops"),
    "sql not in": sql("SELECT id, shop FROM sales WHERE shop NOT IN (SELECT shop FROM shops)"),
    "sql rollup": sql("SELECT day, city, sum(units) AS u FROM sales GROUP BY day, ROLLUP (city)"),
    "sql above the mean": sql(
        "WITH m AS (SELECT day, median(units) AS mid FROM sales GROUP BY 1) "
        "SELECT s.day, id FROM sales s JOIN m ON s.day = m.day WHERE units >= mid"
    ),
    "explode": lambda sales, shops: sales.with_columns(city=col("city").str.split("o")).explode("city"),
    "unpivot": lambda sales, shops: sales.unpivot(["units", "amount"], index=["day", "id"]),
    "pivot": lambda sales, shops: sales.pivot(
        "shop", [1, 2], index="day", values="units", aggregate_function="sum"
    ),
    "unnest": lambda sales, shops: sql("SELECT id, {'day': day, 'units': units} AS sold FROM sales")(
        sales, shops
    ).unnest("sold"),
    "moving mean": lambda sales, shops: sales.select(
        "shop",
        "id",
        mean=col("units").rolling_mean(2).over("shop", order_by="id"),
        before=col("amount").shift().over("shop", order_by="id"),
    ),
    "batches": lambda sales, shops: (
        sales.select("day", "units")
        .map_batches(lambda batch: with_more_units(batch, 1), record_type=RecordType(day=date, units=int))
        .with_deterministic()
    ),
    "groups": lambda sales, shops: (
        sales.group_by("day")
        .map_groups(spread, record_type=RecordType(day=date, spread=int))
        .with_deterministic()
    ),
    "function of a group": lambda sales, shops: sales.group_by_key(lambda row: row.day).map(
        lambda rows: Record(day=rows[0].day, n=len(rows), units=sum(row.units for row in rows))
    ),
    "exact totals": lambda sales, shops: sales.group_by("city").agg(**EXACT),
    "exact grand total": lambda sales, shops: sales.filter(col("units") > 6).agg(**EXACT),
    "exact totals of a join": lambda sales, shops: (
        joined("left")(sales, shops).group_by("region").agg(**EXACT)
    ),
    "sql exact total": sql(
        "SELECT sum(shop) AS s, avg(units) AS a, count(*) AS n FROM sales WHERE units < 4"
    ),
    "sql exists": sql("SELECT id, shop FROM sales s WHERE EXISTS (FROM shops h WHERE h.shop = s.shop)"),
    "sql not exists": sql(
        "SELECT id, shop FROM sales s WHERE NOT EXISTS (FROM shops h WHERE h.shop = s.shop AND size <> units)"
    ),
    "sql flags": sql(
        "SELECT shop, EXISTS (FROM sales s WHERE s.shop = h.shop AND units > 7) AS has_large, "
        "size IN (SELECT units FROM sales s WHERE s.shop = h.shop) AS has_size FROM shops h"
    ),
    "sql correlated": sql(
        "SELECT day, id FROM sales a WHERE units > (SELECT avg(units) FROM sales b WHERE b.day = a.day)"
    ),
    "sql totals of totals": sql(
        "SELECT n, count(*) AS shops FROM (SELECT h.shop, count(id) FROM shops h "
        "LEFT JOIN sales s ON s.shop = h.shop AND units > 2 GROUP BY 1) t(shop, n) GROUP BY n"
    ),
    "sql best shop": sql(
        "WITH sales AS (FROM sales WHERE units > 1), "
        "sold(shop, u) AS (SELECT shop, sum(units) FROM sales GROUP BY 1) "
        "SELECT shop, region, u // 2 AS half FROM shops JOIN sold USING (shop) "
        "WHERE u = (SELECT max(u) FROM sold)"
    ),
    "sql shares": sql(
        "WITH d AS (SELECT day, sum(units) AS u FROM sales GROUP BY 1) "
        "SELECT day, u / sum(u) OVER () AS share FROM d"
    ),
    "sql as-of join": sql(
        "SELECT id, s.shop, size FROM sales s ASOF JOIN shops h ON s.shop = h.shop AND units >= size"
    ),
    "as-of join": lambda sales, shops: sales.join_asof(
        shops.rename({"size": "units"}), on="units", by="shop"
    ),
}
