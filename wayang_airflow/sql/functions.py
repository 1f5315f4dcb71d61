"""Every function of a bound expression, and the SQL for those that engines write alike.

`rows/evaluation_functions.py` is the reference for each meaning. NULL in gives NULL out, unless noted.
"""

from __future__ import annotations

from collections.abc import Callable

from wayang_airflow.expressions.casts import can_fail
from wayang_airflow.expressions.nodes import Call, Lit
from wayang_airflow.expressions.values import DIGITS, EXACT_PLACES, kind_of, type_of
from wayang_airflow.sql import casts
from wayang_airflow.sql.dialect import Rule, Site

#: What each dialect adds to `STANDARD`. One that it leaves out is a refusal.
OWN = {
    "quotient": "of two integers, or two decimals of one type, towards zero, as {type}; the divisor is not 0",
    "round_half_away": "a double to a whole double, halves away from zero",
    "floor": "a double to a double, or a decimal to {type}",
    "ceil": "likewise",
    "exp": "may be infinite",
    "power": "C's pow; the arguments are in its domain",
    "is_nan": "of a double",
    "is_finite": "of a double",
    "len_chars": "code points, as BIGINT like every count and field",
    "len_bytes": "in UTF-8",
    "upper": "as Python's",
    "lower": "as Python's",
    "strip": "(text, literal characters)",
    "lstrip": "likewise",
    "rstrip": "likewise",
    "starts_with": "(text, text)",
    "ends_with": "(text, text)",
    "contains": "(text, text)",
    "substring": "(text, start from 0, length); both BIGINT, from 0 to 2**30",
    "split": "(text, literal separator), to a list",
    "list_len": "with NULL items counted",
    "list_get": "(list, literal place from 1, or from -1 at the end); NULL past the end",
    "struct_field": "(struct, literal name)",
    "regex_contains": "(text, literal pattern); use patterns.pattern_sql(site)",
    "regex_count": "(text, literal pattern)",
    "regex_extract": "(text, literal pattern, literal group); NULL for no match or an unused group",
    "regex_replace": "(text, literal pattern, literal pieces...): texts and group numbers; the first match",
    "regex_replace_all": "likewise, every match",
    **dict.fromkeys(("iso_year", "week", "ordinal_day"), "of a date or a naive timestamp"),
    "weekday": "Monday is 1",
    **dict.fromkeys(("second", "microsecond"), "whole seconds; microseconds within the second"),
    "epoch_days": "of a date",
    "epoch_us": "of a naive timestamp in microseconds",
    "from_epoch_us": "the reverse",
    "add_days": "(date, BIGINT), to a date",
    "add_months": "(date, BIGINT), to a date; past the month's end gives its last day",
    "to_local": "(instant, literal zone name), to a naive timestamp",
    "from_local": "the reverse; the later instant where the clock time comes twice",
    "median": "an aggregate of doubles, which interpolates",
}
_OVERFLOWING = ("add", "sub", "mul", "neg", "abs", "sum", "round", "floor", "ceil")
_FAILING = ("pow", "sqrt", "ln", "log10", "required", "add_days", "add_months", "from_epoch_us")


def may_fail(call: Call) -> bool:
    """Whether the call itself fails on some values. Of a function that is not ours, we assume so."""
    function, result = call.function, type_of(call)
    if function in ("div", "floordiv", "mod"):
        divisor = call.args[1]
        is_plain = isinstance(divisor, Lit) and divisor.value not in (0, -1)
        return not is_plain or (function == "floordiv" and kind_of(result) == "decimal")
    if function in _OVERFLOWING:
        return kind_of(result) == "integer" or (kind_of(result) == "decimal" and result.precision == DIGITS)
    if function == "cast":
        return can_fail(type_of(call.args[0]), result)
    if function.startswith("sql_"):  # see query/spellings.py
        return function in ("sql_quotient", "sql_remainder", "sql_error")
    return function in _FAILING or function not in KNOWN


def dividing(rule: Rule) -> Callable[[Site], str]:
    """`rule`, but a zero divisor is our error."""

    def write(site: Site) -> str:
        if site.value(1):
            return site.fill(rule)
        check = site.fill("CASE WHEN {1} = 0 THEN CASE WHEN {0} IS NOT NULL THEN {zero} END")
        return f"{check} ELSE {site.fill(rule)} END"

    return write


def _inner(site: Site, function: str) -> str:
    operands = zip(site.args, (site.arg_type(0), site.arg_type(1)))
    return site.apply(function, type_of(site.call), *operands)


def _signs_differ(site: Site) -> str:
    """Whether the remainder has the wrong sign for a division that rounds down."""
    remainder = _inner(site, "remainder")
    if (site.value(1) or 0) > 0:
        return f"{remainder} < 0"
    return f"{remainder} <> 0 AND ({remainder} < 0) <> ({site.args[1]} < 0)"


def _mod(site: Site) -> str:
    remainder, divisor = _inner(site, "remainder"), site.args[1]
    kind = kind_of(site.arg_type())
    if kind == "integer" and 0 < (site.value(1) or 0) < 2**62:
        return f"CAST(({remainder} + {divisor}) % {divisor} AS {site.type})"
    zero = ""
    if kind == "float":
        plus, minus = (site.dialect.literal(value, site.arg_type()) for value in (0.0, -0.0))
        zero = f"WHEN {remainder} = 0 THEN CASE WHEN {divisor} < 0 THEN {minus} ELSE {plus} END "
    return (
        f"CAST(CASE {zero}WHEN {_signs_differ(site)} THEN {remainder} + {divisor} ELSE {remainder} END "
        f"AS {site.type})"
    )


def _floordiv(site: Site) -> str:
    step = f"CASE WHEN {_signs_differ(site)} THEN 1 ELSE 0 END"
    if kind_of(site.arg_type()) != "float":
        return f"CAST({_inner(site, 'quotient')} - {step} AS {site.type})"
    # As CPython does it: floor(a / b) is wrong for 1 // 0.1.
    left, right = site.args
    exact = f"(({left} - {_inner(site, 'remainder')}) / {right} - {step})"
    whole = site.apply("round_half_away", site.arg_type(), (exact, site.arg_type()))
    return f"CASE WHEN {exact} = 0 THEN abs({exact}) * ({left} / {right}) ELSE {whole} END"


def _round_float(site: Site) -> str:
    """Scales, rounds and scales back in doubles, so that every engine lands on the same value."""
    value, places, double = site.args[0], site.value(1), site.arg_type()
    if places == 0:
        return site.apply("round_half_away", double, (value, double))
    factor = site.dialect.literal(float(10 ** abs(places)), double)
    there, back = "*/" if places > 0 else "/*"
    whole = site.apply("round_half_away", double, (f"({value} {there} {factor})", double))
    if places in EXACT_PLACES:
        whole = _mended_half(site, whole, factor)
    limit = site.dialect.literal(2.0**52 / 10.0**places, double)
    # PostgreSQL fails on a quotient that rounds to zero.
    tiny = f"WHEN abs({value}) < 1 THEN {value} * 0 " if places < 0 else ""
    return f"CASE {tiny}WHEN abs({value}) < {limit} THEN {whole} {back} {factor} ELSE {value} END"


def _mended_half(site: Site, whole: str, factor: str) -> str:
    """2.675 * 100 is a half only once it is rounded. Dekker's exact product tells on which side it lay."""
    value, double = site.args[0], site.arg_type()
    half, splitter = (site.dialect.literal(number, double) for number in (0.5, 2.0**27 + 1))
    scaled, spread = f"{value} * {factor}", f"{value} * {splitter}"
    high = f"({spread} - ({spread} - {value}))"
    error = f"(({high} * {factor} - {scaled}) + ({value} - {high}) * {factor})"
    fell_short = f"abs({whole} - {scaled}) = {half} AND {error} * sign({value}) < 0"
    return f"CASE WHEN {fell_short} THEN (abs({whole}) - 1) * sign({value}) ELSE {whole} END"


def _pow(site: Site) -> str:
    power, exponent = _inner(site, "power"), site.value(1)
    if exponent is not None and exponent >= 0 and exponent.is_integer():
        return power
    whole = site.apply("floor", site.arg_type(), (site.args[1], site.arg_type()))
    checks = "CASE WHEN {0} = 0 AND {1} < 0 THEN {zero} WHEN {0} < 0 AND {1} <> "
    return f"{site.fill(checks)}{whole} THEN {site.fail('domain')} ELSE {power} END"


def _logical(word: str, decided: str) -> Callable[[Site], str]:
    """The right side is not computed where the left one decides."""

    def write(site: Site) -> str:
        left, right = site.args
        both = f"({left} {word} {right})"
        return f"CASE WHEN {left} = {decided} THEN {decided} ELSE {both} END" if site.fallible[1] else both

    return write


def _case(site: Site) -> str:
    branches = (f"WHEN {test} THEN {value}" for test, value in zip(site.args[:-1:2], site.args[1::2]))
    return f"CASE {' '.join(branches)} ELSE {site.args[-1]} END"


def _coalesce(site: Site) -> str:
    if not any(site.fallible[1:]):
        return site.fill("coalesce({args})")
    branches = (f"WHEN {value} IS NOT NULL THEN {value}" for value in site.args[:-1])
    return f"CASE {' '.join(branches)} ELSE {site.args[-1]} END"


def _keyed(template: str) -> Callable[[Site], str]:
    """For a function that orders or groups its first argument."""

    def write(site: Site) -> str:
        return site.using(site.dialect.key(site.args[0], site.arg_type()), *site.args[1:]).fill(template)

    return write


def _pad(function: str) -> Callable[[Site], str]:
    def write(site: Site) -> str:
        text, width = site.args[0], site.value(1)
        padded = f"{function}({text}, {width}, {site.args[2]})"
        return f"CASE WHEN length({text}) >= {width} THEN {text} ELSE {padded} END"

    return write


STANDARD: dict[str, Rule | None] = {
    "eq": "({0} = {1})",
    "ne": "({0} <> {1})",
    **{name: _keyed(f"({{0}} {sign} {{1}})") for name, sign in (("lt", "<"), ("le", "<="))},
    **{name: _keyed(f"({{0}} {sign} {{1}})") for name, sign in (("gt", ">"), ("ge", ">="))},
    "same": "({0} IS NOT DISTINCT FROM {1})",
    "and": _logical("AND", "FALSE"),
    "or": _logical("OR", "TRUE"),
    "not": "(NOT {0})",
    "is_null": "({0} IS NULL)",
    "is_in": lambda site: f"({site.args[0]} IN ({', '.join(site.args[1:])}))",
    "case": _case,
    "coalesce": _coalesce,
    "cast": casts.strict_cast,
    "try_cast": casts.lenient_cast,
    # (value, the text that it was read from): fails where only the value is NULL.
    "required": lambda site: casts.required(site, site.args[0], site.args[1], site.args[1]),
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    # Two decimals of any types. The result must be exact, or fail.
    "add:decimal": "CAST({0} + {1} AS {type})",
    "sub:decimal": "CAST({0} - {1} AS {type})",
    "mul:decimal": "CAST({0} * {1} AS {type})",
    "div": dividing("({0} / {1})"),
    "floordiv": dividing(_floordiv),
    "mod": dividing(_mod),
    # With the sign of the dividend. Only `floordiv` and `mod` use it.
    "remainder": "({0} % {1})",
    "pow": _pow,
    "neg": "(- {0})",
    "abs": "abs({0})",
    "round:float": _round_float,
    "round": lambda site: f"CAST(round({site.args[0]}, {site.value(1)}) AS {site.type})",
    "sqrt": "CASE WHEN {0} < 0 THEN {domain} ELSE sqrt({0}) END",
    "ln": "CASE WHEN {0} <= 0 THEN {domain} ELSE ln({0}) END",
    "log10": "CASE WHEN {0} <= 0 THEN {domain} ELSE log10({0}) END",
    "concat": lambda site: f"({' || '.join(site.args)})",
    # An empty text to look for changes nothing.
    "replace_all": "replace({0}, {1}, {2})",
    "title": None,
    "reverse": "reverse({0})",
    "pad_start": _pad("lpad"),
    "pad_end": _pad("rpad"),
    **{
        field: f"CAST(EXTRACT({field.upper()} FROM {{0}}) AS BIGINT)"
        for field in ("year", "quarter", "month", "day", "hour", "minute")
    },
    "count_rows": "count(*)",
    "count": "count({0})",
    "n_unique": _keyed("count(DISTINCT {0})"),
    # Only the total may overflow, never a partial sum.
    "sum": "CAST(sum({0}) AS {type})",
    "mean": "CAST(avg({0}) AS {type})",
    "min": _keyed("min({0})"),
    "max": _keyed("max({0})"),
    "var": "var_samp({0})",
    "any": "bool_or({0})",
    "all": "bool_and({0})",
}
KNOWN = frozenset({key.partition(":")[0] for key in STANDARD} | set(OWN))
