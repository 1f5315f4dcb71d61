"""Tables of awkward values, and queries that must give on every platform what DuckDB itself gives."""

import datetime as dt
import itertools
import math
from decimal import Decimal

import pyarrow as pa

ROWS = 24
_VALUES = {
    "g": (pa.int32(), [1, 2, 2, 3, None]),
    "n": (pa.int64(), [7, -7, 0, 2, None, 40, 2**40]),
    "x": (pa.float64(), [2.5, -2.5, 0.0, 3.5, 2.675, None, 1e10, -0.0, 0.1]),
    "odd": (pa.float64(), [math.nan, 1.0, math.inf, None, -1.0, 0.0]),
    "m": (
        pa.decimal128(10, 2),
        [*map(Decimal, ("2.50", "-0.05", "0.00", "19.99", "-2.50")), None, Decimal(7)],
    ),
    "s": (
        pa.string(),
        ["a.b.c", "Straße ᾳ", "", " pad\xa0", "ΟΔΟΣ İ", None, "a%_b", "B 12\x0b", "😀x", "\tab", "a"],
    ),
    "digits": (pa.string(), ["12", " -7 ", "1.5", None, "2.5"]),
    "d": (
        pa.date32(),
        [dt.date(2024, 1, 31), dt.date(1969, 12, 28), None, dt.date(2021, 1, 3), dt.date(2024, 2, 2)],
    ),
    "ts": (
        pa.timestamp("us"),
        [
            dt.datetime(2024, 3, 31, 1, 30, 5, 250000),
            dt.datetime(1969, 12, 31, 23, 59, 59),
            None,
            dt.datetime(2021, 1, 3),
        ],
    ),
    "tz": (pa.timestamp("us", "UTC"), [dt.datetime(2024, 2, 29, 23, 30), None, dt.datetime(2000, 1, 1)]),
    "b": (pa.bool_(), [True, False, None, True]),
}
TABLES = {
    "t": pa.table(
        {"id": range(ROWS)}
        | {n: pa.array(list(itertools.islice(itertools.cycle(v), ROWS)), t) for n, (t, v) in _VALUES.items()}
    ),
    "u": pa.table(
        {"g": pa.array([2, 3, 3, 4, None], pa.int32()), "name": ["two", "three", "Drei", "four", None]}
    ),
}

SCALARS = """
n + g; n - 1; g * 2; -n; n / g; n / 0; x / x; 1 / x; m / 3; m * m; m + n; m * 1.5; x * m; n // 2; n % 3
n % -3; m % 2; abs(m); round(x); round(x, 2); round(m, 1); round(n, -1); floor(x); ceil(m); trunc(x)
trunc(m); sqrt(abs(x)); pow(g, 2); ln(g); log(g); log2(g); exp(g); greatest(n, g, 1); least(x, odd)
isnan(odd); odd = odd; odd > 1; n <> 7; n is distinct from 7; n between 0 and 7; n in (7, null)
n not in (7, 2); n in (g, 0); coalesce(n, g, 0); nullif(g, 2); if(b, 'y', 'n')
case g when 1 then m when 2 then 1 end; b and n > 0; not b or null; x::bigint; m::int; x::decimal(18, 2)
m::decimal(5, 1); m::double; m::varchar; n::varchar; b::int; n::boolean; digits::int; digits::double
digits::decimal(5, 1); try_cast(n as int); d::varchar; ts::varchar; ts::date; tz::date; d::varchar::date
s < 'a'; s || '!'; concat(s, n, null); concat_ws('-', s, g); upper(s); lower(s); length(s); strlen(s)
trim(s); ltrim(s, 'a.'); rtrim(s); lpad(s, 4, '*'); rpad(s, 7, ' '); left(s, 2); right(s, 2); left(s, -1)
right(s, -1); substr(s, 2, 3); substr(s, 2); substr(s, -2); substr(s, 0, 2); substr(s, g, g)
substr(s, -2, 1); replace(s, '.', '/'); split_part(s, '.', 2); split_part(s, '.', -1); strpos(s, 'b')
md5(s); string_split(s, '.'); s like 'a%'; s like '%b'; s like '%.%'; s like 'a_b%'; s not like '_'
s ilike 'b%'; s like 'a!%%' escape '!'; regexp_matches(s, '\\d+\\s$'); s similar to 'a.*'; year(d)
month(ts); quarter(d); day(tz); extract(dow from d); isodow(d); week(d); dayofyear(d); hour(ts); minute(tz)
second(ts); epoch(ts); d + 1; d - d; d - date '2000-01-01'; d + interval 1 month
ts - interval '1 year 2 days 3 hours'; tz + interval 1 day; d + interval (g) day; d - interval (g) month
ts - timestamp '2020-01-01'; epoch(ts - d); d < ts; ts < tz; d >= '2024-01-01'; date_trunc('month', d)
date_trunc('week', ts); date_trunc('hour', tz); date_diff('day', d, ts); date_diff('month', d, ts)
date_diff('hour', d, ts); date_diff('year', d, ts); date_diff('week', d, ts); last_day(d); dayname(d)
monthname(ts); strftime(ts, '%Y-%m-%d %H:%M:%S'); make_date(2024, g, 5); d < current_date + 100000; null
try_cast(s as int); try_cast(digits as int); try_cast(digits || chr(9) as double); try_cast(s as date)
pow(x, 0.5); try_cast(left(digits, 1) as boolean); to_timestamp(x); extract(day from ts - d)
tz at time zone 'Europe/Oslo'; pow(x, -1); ceil(log2(pow(2, id + 20))); floor(log2(pow(2, -id - 20)))
url_encode(s); url_encode(s || '~*+/'); sha256(s); 'a' in string_split(s, '.')
array_to_string(list_reverse_sort(string_split(s, '.')), '-'); list_position(string_split(s, '.'), 'b')
epoch_ms(ts); epoch_ms(tz); epoch_ms(d); epoch_ms(ts + interval 500 microsecond); epoch_ms(n); yearweek(d)
time_bucket(interval 7 minute, ts); time_bucket(interval 1 week, d); time_bucket(interval 5 hour, tz)
s[2:3]; s[0:1]; s[3:2]; repeat(s, 2)
try_cast('-nan' || left(s, 0) as double); try_cast(g || '.4999999999999999999999' as int)
1 / -x; s like '%a%b%'; s like '_%_'; s like '%\\%'; s like '%!_%' escape '!'
"""
#: PostgreSQL has no exact form of these.
SCALARS_FOR_SPARK = """
sign(m); x % 2; x % odd; strptime(g || ' 12 am', '%d %I %p')
regexp_extract(s, '([a-z])\\.', 1); regexp_replace(s, '(a)|\\.', '<\\0>', 'g')
regexp_replace(s, 'a', '$'); strptime(strftime(d, '%d/%m/%Y'), '%d/%m/%Y')
(ts::varchar || '+02')::timestamp; sha1(s); {'a': n, 'B c': {'s': [s]}}; if(b, {'a': n}, null)
[n, g]; list_contains([n, g], 7); list_sort([s, digits]); list_reverse_sort([n, g]); list_sum([n, g])
array_to_string([s, digits], '-'); list_sum([m]); list_sum([x, odd]); list_min([s, digits])
list_max([x, odd]); list_position([n, g], 2); [n, g] is not distinct from [7, null]
"""
AGGREGATES = """
count(*); count(n); count(distinct s); sum(n); sum(m); sum(x); sum(odd); sum(distinct n); avg(n); avg(m)
avg(x); min(s); max(s); max(odd); min(d); max(b); bool_and(b); bool_or(b); count(*) filter (where b)
count_if(b); sum(n) filter (where n < 0); stddev(x); var_pop(n); median(n); quantile_cont(x, 0.25)
corr(x, id); sum(n) / count(*); sum(n) // 2; sum(m) * 100 / sum(n); string_agg(s, '|' order by id desc)
string_agg(distinct s order by s); list(n order by id desc); list(distinct s order by s desc)
median(m); median(-m); quantile_cont(m, 0.5); quantile_disc(n, 0.7); quantile_disc(s, 0.25)
quantile_disc(odd, 0.9); quantile_disc(d, 0.0); percentile_disc(0.5) within group (order by m)
first(s order by n nulls first, id desc); last(n order by s desc, id)
"""
WINDOWS = """
row_number() over (partition by g order by id desc); rank() over (order by s)
dense_rank() over (order by n desc); percent_rank() over (order by odd)
cume_dist() over (order by g nulls first); ntile(3) over (order by id); lag(s) over (order by id)
lead(n, 2, -1) over (partition by g order by id); lag(n, 1, id) over (order by id); sum(m) over (order by g)
sum(n) over (); avg(n) over (order by id rows between 2 preceding and 1 following)
count(*) over (partition by s); min(s) over (partition by g)
first_value(s) over (partition by g order by id)
last_value(n) over (order by id rows between current row and unbounded following)
nth_value(n, 2) over (order by id); sum(id) over (order by n desc range between 2 preceding and 7 following)
sum(id) filter (where b) over (order by id)
count(n) over (order by d range between interval 2 day preceding and current row)
m / sum(m) over (partition by g)
any_value(n) over (order by id rows between current row and unbounded following)
any_value(s) filter (where b) over (partition by g order by id desc)
"""


def listed(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split("; ")]


def select(expressions, key="id", rest=""):
    items = ", ".join(f'{sql} as "{index}: {sql}"' for index, sql in enumerate(listed(expressions)))
    return f"select {key}, {items} from t {rest} order by {key}"


QUERIES = {
    "scalars": select(SCALARS),
    "aggregates": select(AGGREGATES, "g", "group by g"),
    "aggregates of nothing": select(AGGREGATES, "1", "where id < 0"),
    "windows": select(WINDOWS),
    "joins": """
        select 'inner' k, id, name from t join u using (g)
        union all select 'left', id, name from t left join u on t.g = u.g and length(name) > id
        union all select 'full', id, name from t full join u on t.g = u.g
        union all select 'range', id, name from t right join u on t.id < u.g
        union all select 'anti', id, null from t anti join u using (g)
        union all select 'three', a.id, u.name from t a, u, t b where a.id = b.n and b.g = u.g
    """,
    "asof joins": """
        with v as (select distinct on (g, d) g, d, id from t order by g, d, id)
        select 1 k, t.id, v.id found from t asof left join v on t.g = v.g and t.ts::date >= v.d
        union all select 2, t.id, w.id from t asof join (select id from t where b) w on w.id >= t.n
    """,
    "subqueries": """
        select id, g in (select g from u) i, g not in (select g from u where g > 2) ni,
            exists (select 1 from u where u.g = t.g and name < s) e, (select max(g) from u) top,
            (select count(*) from u where u.g = t.g) c,
            (select name from u where u.g = t.g and u.g < 3) one
        from t where n > (select min(n) from t) or g > all (select g from u where g < 3) order by id
    """,
    "correlated conditions": """
        select id from t where m >= (select avg(m) from t o where o.g = t.g)
            and not exists (select 1 from u where u.g = t.g and name = 'Drei')
            and id in (select id from t where b)
    """,
    "sets": """
        with a as (select g from t), b(g) as (select g from u)
        select 1 k, * from (from a except from b)
        union all select 2, * from (from a intersect all from b)
        union all select 3, * from (from a except all from b)
        union all select 4, * from (from a union from b)
        union all select 5, * from (values (1), (null)) union all select 6, 7
    """,
    "grouping sets": "select g, b, grouping(g, b) l, sum(m) from t group by cube (g, b) having count(n) > 1",
    "friendly": """
        with w as (select * exclude (odd) replace (n + 1 as n) from t)
        select g, n * 2 as twice, twice + 1 as more, count(*) c from w
        group by g, n qualify rank() over (partition by g order by twice) <= 2 order by all desc nulls first
        limit 5 offset 1
    """,
    "distinct on": "select distinct on (g) g, id, unnest(['a', 'a']) p from t order by g, id desc",
    "pivot": "select * from (select g, b, m from t) pivot (sum(m) for g in (1, 2))",
    "no rows": "select id, m from t where 1 = 0",
}
QUERIES_FOR_SPARK = {
    "more scalars": select(SCALARS_FOR_SPARK),
    "nested keys": "select {'b': b, 'l': [g]} k, count(*) c from t group by 1",
    "unpivot": "select * from (select id, g, n from t) unpivot (v for k in (g, n))",
    "lists side by side": "select id, unnest(string_split(s, '.')) p, unnest([n, g]) q from t",
    "unnest as a table": """
        with w as (select id, s, string_split(s, '.') parts from t)
        select id, p from w, unnest(parts) z(p) where p <> 'b' and id > 0
        union all select id, p from w left join unnest(parts) z(p) on true
        union all select id, p from w join unnest(parts) z(p) on p is not distinct from s
        union all select id, p || q from w, unnest(parts) z(p), unnest(string_split(p, 'a')) y(q)
        union all select count(*), null from w, unnest(parts)
    """,
    "more windows": select(
        "last_value(n ignore nulls) over (order by id); count(distinct s) over (partition by g)\n"
        "arg_max(s, id) over (partition by g)"
    ),
}
