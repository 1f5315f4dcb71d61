"""Seeded expressions over awkward values, and what the Python evaluator makes of them."""

import datetime as dt
import random
from contextlib import suppress
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

from wayang_airflow import coalesce, col, concat_str, greatest, least, lit, struct, when
from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.expressions.binder import bind
from wayang_airflow.platforms.rows.evaluation import compile_expression
from wayang_airflow.types.elements import records_of

MOMENTS = [
    *(dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(2024, 1, 31), dt.datetime(2021, 1, 3, 12)),
    *(dt.datetime(2021, 10, 31, 2, 30), dt.datetime(2021, 3, 28, 2, 30, 0, 500), dt.datetime(2000, 2, 29, 1)),
]
TEXTS = [
    *("", "a", "B", "éß", "ΟΔΟΣ", "İ", " a\t\xa0", "a.b.", "%_\\'", "😀x", "-12", " 7 "),
    *("1.5", "1e999", "nan", "TRUE", "2024-02-29", "2023-02-29", "2024-1-5 10:00"),
]
INTEGERS = [0, 1, -1, 2, -7, 25, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, 0.5, -2.5, 2.675, 3.0, 1e16, 1e-200, 1.7e308, inf, -inf, nan]
#: By a letter that stands for the kind in `_FORMS`.
_KINDS = {
    "i": ([pa.int64()], INTEGERS),
    "j": ([pa.int32(), pa.int8()], [0, -1, 2, -3, 127, -128]),
    "f": ([pa.float64()], FLOATS),
    "m": (
        [pa.decimal128(9, 3), pa.decimal128(20, 4)],
        [*map(Decimal, ("0", "-0.5", "2.675", "-7", "999999.999"))],
    ),
    "s": ([pa.string()], [*TEXTS, "a\nb\n"]),
    "b": ([pa.bool_()], [True, False]),
    "d": ([pa.date32()], [moment.date() for moment in MOMENTS]),
    "t": ([pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns", "America/New_York")], MOMENTS),
}
# Each <x> is an expression of that kind; <n> is any number, and <w> a date or a timestamp.
_FORMS = {
    "i": """<i> + <j>; <i> - <i>; <i> * <j>; <i> // <j>; <j> // <i>; <i> % <j>; -<i>; <j>.abs()
        <i>.round(-1); <n>.cast(int); <s>.cast(int, strict=False); <f>.cast(int, strict=False)
        <b>.cast(int); <s>.str.len_chars(); <s>.str.len_bytes(); <s>.str.count_matches('[a-z]')
        <s>.str.find('[.b]'); <w>.dt.year(); <w>.dt.week(); <w>.dt.weekday(); <t>.dt.hour()
        <t>.dt.microsecond(); <t>.dt.epoch('s'); (<w> - <w>).dt.total_hours()
        <s>.str.split('.').list.len(); <w>.dt.days_in_month(); <i>.clip(<j>, 100)
        <m>.sign(); greatest(<i>, <j>)""",
    "j": "<j>.cast(pa.int16()); <n>.cast(pa.int8(), strict=False)",
    "f": """<f> + <n>; <n> - <f>; <f> * <f>; <n> / <n>; <f> // <n>; <f> % <n>; -<f>; <f>.abs()
        <f>.round(); <f>.round(2); <f>.floor(); <f>.ceil(); <n>.sqrt(); <n>.cast(float)
        <s>.cast(float, strict=False); <f>.fill_nan(<f>); <f>.clip(<f>, <f>)
        <f>.cast(pa.float32(), strict=False).cast(float); <f>.sign(); least(<f>, <n>)""",
    "m": """<m> + <m>; <m> - <i>; <m> * <m>; <m> * <j>; <m> // <m>; <m> % <m>; -<m>; <m>.round(1)
        <m>.round(-1); <m>.floor(); <m>.ceil(); <n>.cast(pa.decimal128(8, 2), strict=False)
        <s>.cast(pa.decimal128(6, 1), strict=False)""",
    "s": r"""<s> + <s>; <s>.str.to_uppercase(); <s>.str.to_lowercase(); <s>.str.strip_chars()
        <s>.str.strip_chars_end('.b'); <s>.str.slice(-2, 1); <s>.str.slice(1, 2); <s>.str.head(-1)
        <s>.str.tail(2); <s>.str.zfill(4); <s>.str.reverse(); <s>.str.pad_end(3, '😀')
        <s>.str.replace('[a.]', '<$0>'); <s>.str.replace_all(r'\s+', '_')
        <s>.str.extract(r'(\d+)'); <s>.str.replace_all(<s>, <s>, literal=True)
        <s>.str.url_encode(); <s>.str.md5(); <s>.str.sha256(); greatest(<s>, <s>)
        concat_str(<s>, <i>, <d>, separator='é', ignore_nulls=True); struct(a=<s>, b=<n>).struct.field('a')
        <s>.str.split('.').list.sort(descending=True).list.join('|')
        <s>.str.split('.').list.unique().list.last()
        <s>.str.strip_prefix(<s>); <s>.str.strip_suffix(<s>); <n>.cast(str); <w>.cast(str)
        <b>.cast(str); <w>.dt.strftime('%y%m%d %I%p'); <s>.str.split('.').list.get(1)""",
    "b": r"""<n> == <n>; <n> < <n>; <f> >= <f>; <s> < <s>; <s> != <s>; <w> <= <w>; <b> & <b>; <b> | <b>
        ~<b>; <b> ^ <b>; <n>.is_null(); <f>.is_nan(); <f>.is_finite(); <n>.is_in([0, 2, None])
        <f>.is_in([0.1, float('nan')]); <n>.between(<n>, <n>); <n>.eq_missing(<n>)
        <s>.str.starts_with(<s>); <s>.str.ends_with(<s>); <n>.cast(bool)
        <s>.str.contains(<s>, literal=True); <s>.str.contains(r'^\w.?$')
        <s>.cast(bool, strict=False); <s>.str.split('.').list.contains(<s>)""",
    "d": """<t>.dt.date(); <d> + <j>; <d>.dt.offset_by('-1y1mo'); <d>.dt.month_end()
        <d>.dt.truncate('1q'); <s>.str.to_date(strict=False)""",
    "t": """<t> + dt.timedelta(hours=-25); <t>.dt.truncate('1d'); <t>.dt.truncate('15m')
        <t>.dt.offset_by('1mo2h'); <t>.dt.convert_time_zone('Europe/Oslo')
        <t>.dt.replace_time_zone('Europe/Oslo'); <t>.dt.replace_time_zone(None)
        <d>.cast(dt.datetime); <s>.str.to_datetime(strict=False); <t>.dt.round('1h')""",
}


def random_rows(seed, count=40):
    choose, columns = random.Random(seed).choice, {"id": pa.array(range(count))}
    for kind, (types, values) in _KINDS.items():
        for index in range(3):
            chosen = [choose([*values, None]) for _ in range(count)]
            columns[f"{kind}{index}"] = pa.array(chosen, types[index % len(types)])
    return pa.table(columns)


def _text(chance, kind, depth):
    kind = chance.choice({"n": "ijfm", "w": "dt"}.get(kind, kind))
    if depth == 0:
        is_literal = chance.random() < 0.15
        return (
            f"lit(VALUES['{kind}'][{chance.randrange(len(_KINDS[kind][1]))}])"
            if is_literal
            else f"col('{kind}{chance.randrange(3)}')"
        )
    forms = [form.strip() for line in _FORMS[kind].splitlines() for form in line.split("; ")]
    form = chance.choice(
        [*forms, f"coalesce(<{kind}>, <{kind}>)", f"when(<b>).then(<{kind}>).otherwise(<{kind}>)"]
    )
    for letter in [*_KINDS, "n", "w"]:
        while f"<{letter}>" in form:
            form = form.replace(f"<{letter}>", _text(chance, letter, chance.randrange(depth)), 1)
    return f"({form})"


def random_expressions(seed, count, rows):
    """Each with its source text and its values. It is NULL for a row on which it would fail."""
    chance, type, found = random.Random(seed), records_of(rows.schema), {}
    names = {"col": col, "lit": lit, "when": when, "coalesce": coalesce, "pa": pa, "dt": dt}
    names |= {each.__name__: each for each in (concat_str, greatest, least, struct)}
    names["VALUES"] = {kind: values for kind, (_, values) in _KINDS.items()}
    tuples = list(zip(*(column.to_pylist() for column in rows.columns)))
    while len(found) < count:
        text = _text(chance, chance.choice("iiffmssbbdt"), 3)
        try:
            expression = eval(text, names)
            compute = compile_expression(bind(expression.expr, type, "here"), rows.column_names)
        except PlanError:  # such as a decimal with too many places
            continue
        values = {}
        for row in tuples:
            with suppress(DataError):
                values[row[0]] = compute(row)
        if len(values) == len(tuples):
            found[text] = expression, list(values.values())
        elif values:
            found[text] = (
                when(col("id").is_in(values)).then(expression),
                [values.get(row[0]) for row in tuples],
            )
    return found
