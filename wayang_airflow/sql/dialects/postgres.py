"""PostgreSQL's dialect, for version 14 and later in UTF-8. It holds a duration as a count of microseconds.

Nothing in it depends on the session's time zone, date style or collation. The server fails where IEEE
arithmetic gives infinity or rounds to zero, so extreme doubles take a subquery that works the result out.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.functions.conversions import PLAIN
from wayang_airflow.expressions.functions.logic import choices_as_text, listed_sql
from wayang_airflow.expressions.functions.site import Rule, Site
from wayang_airflow.expressions.nodes import Expr, Lit
from wayang_airflow.expressions.values import (
    DAY_US,
    FLOAT64,
    NUMBERS,
    Unsupported,
    integer_range,
    kind,
    kind_of,
    type_of,
)
from wayang_airflow.sql.dialects.base import Dialect

TYPES = {
    pa.null(): "TEXT",
    pa.bool_(): "BOOLEAN",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "REAL",
    pa.float64(): "DOUBLE PRECISION",
    pa.string(): "TEXT",
    pa.binary(): "BYTEA",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.timestamp("us"): "TIMESTAMP",
    pa.duration("us"): "BIGINT",
}
_INFINITY = "CAST('Infinity' AS DOUBLE PRECISION)"
# The natural logarithms past which a double is infinite, or zero.
_TOO_LARGE, _TOO_SMALL = "709.782712893384", "-745.1332191019"
_FINITE = f"abs(x) < {_INFINITY} AND abs(y) < {_INFINITY}"
_EXP = (
    f"CASE WHEN {{0}} > {_TOO_LARGE} THEN abs({{0}}) * {_INFINITY} WHEN {{0}} < {_TOO_SMALL} THEN 0 "
    "ELSE exp({0}) END"
)
_MICROSECONDS = "CAST(EXTRACT(MICROSECONDS FROM {0}) AS BIGINT)"


def can_spell(text: str) -> bool:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    return re.search("[\0\ud800-\udfff]", text) is None


def text_literal(text: str) -> str:
    # E'' reads the same whether or not standard_conforming_strings is set.
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def failing(message_sql: str) -> str:
    """A boolean that fails the query with this text when a row reaches it, and not before."""
    # The subquery keeps the planner from computing it in a branch that no row takes.
    return f"CAST({message_sql} || (SELECT '') AS boolean)"


def _with_names(body: str, **values: str) -> str:
    """`body` over values that are written, and computed, only once."""
    items = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
    return f"(SELECT {body} FROM (SELECT {items} OFFSET 0) AS named)"


def _is_moderate(expr: Expr) -> bool:
    """Whether it is surely zero, or of a size between 1e-150 and 1e150."""
    if isinstance(expr, Lit):
        return not expr.value or (math.isfinite(expr.value) and 1e-150 < abs(expr.value) < 1e150)
    source = expr.args[0].type if expr.function == "cast" else None
    return source is not None and source not in (pa.float64(), pa.string())


def _adding(sign: str) -> Rule:
    def write(site: Site) -> str:
        left, right = site.args
        plain = f"({left} {sign} {right})"
        if any(map(_is_moderate, site.call.args)):
            return plain
        half = f"(x / 2 {sign} y / 2)"
        extreme = (
            f"CASE WHEN abs(y) < 1e290 THEN x {sign} y WHEN abs({half}) < {2.0**1023!r} THEN x {sign} y "
            f"ELSE {half} * {_INFINITY} END"
        )
        return f"CASE WHEN abs({left}) < 1e290 THEN {plain} ELSE {_with_names(extreme, x=left, y=right)} END"

    return write


def _scaling(sign: str) -> Rule:
    """A product, or a quotient whose divisor is not zero."""

    def write(site: Site) -> str:
        left, right = site.args
        plain = f"({left} {sign} {right})"
        tests = [
            f"abs({sql}) BETWEEN 1e-150 AND 1e150"
            for sql, expr in zip(site.args, site.call.args)
            if not _is_moderate(expr)
        ]
        if not tests:
            return plain
        size = f"ln(abs(x)) {'+' if sign == '*' else '-'} ln(abs(y))"
        extreme = _saturating(f"x <> 0 AND y <> 0 AND {_FINITE}", size, "sign(x) * sign(y)", f"x {sign} y")
        return (
            f"CASE WHEN {' AND '.join(tests)} THEN {plain} ELSE {_with_names(extreme, x=left, y=right)} END"
        )

    return write


def _power(site: Site) -> str:
    size = "greatest(least(y, 1e300), -1e300) * ln(abs(x))"
    body = _saturating(f"x <> 0 AND abs(y) > 0.5 AND {_FINITE}", size, "power(sign(x), y)", "power(x, y)")
    return _with_names(body, x=site.args[0], y=site.args[1])


def _from_text(text: str) -> str:
    size = "abs(CAST(x AS NUMERIC))"
    sign = "CASE WHEN left(x, 1) = '-' THEN -1 ELSE 1 END"
    return _with_names(
        f"CASE WHEN x ~ '[nN]' THEN CAST(x AS DOUBLE PRECISION) "
        f"WHEN {size} >= 1.797693134862315808e308 THEN {sign} * {_INFINITY} "
        f"WHEN {size} < 2.4703282292062328e-324 THEN {sign} * CAST(0 AS DOUBLE PRECISION) "
        "ELSE CAST(x AS DOUBLE PRECISION) END",
        x=text,
    )


def _saturating(has_size: str, size: str, sign: str, plain: str) -> str:
    return (
        f"CASE WHEN NOT ({has_size}) THEN {plain} WHEN {size} > {_TOO_LARGE} THEN {sign} * {_INFINITY} "
        f"WHEN {size} < {_TOO_SMALL} THEN {sign} * 0 ELSE {plain} END"
    )


def _in_zone(site: Site) -> str:
    # PostgreSQL takes a name such as "CET" for a fixed offset.
    if "/" not in site.value(1):
        raise Unsupported(f"PostgreSQL reads the time zone {site.value(1)} in another way")
    return site.fill("timezone({1}, {0})")


def _to_exact(site: Site) -> str:
    value, source, target = site.args[0], kind_of(site.arg_type()), type_of(site.call)
    if source == "string":
        value = f"CAST({value} AS NUMERIC)"
    if kind_of(target) == "integer":
        whole, room = value if source == "integer" else f"trunc({value})", integer_range(target)
        fits = f"{whole} >= {room.start} AND {whole} < {room.stop}"
        return f"CASE WHEN {fits} THEN CAST({whole} AS {site.type}) END"
    # Through text, since a plain cast keeps only 15 digits of a double.
    number = f"CAST({f'CAST({value} AS TEXT)' if source == 'float' else value} AS NUMERIC)"
    fits = f"abs(round({number}, {target.scale})) < 1e{target.precision - target.scale}"
    return f"CASE WHEN {fits} THEN CAST({number} AS {site.type}) END"


def _to_double(site: Site) -> str:
    if type_of(site.call) != FLOAT64:
        raise Unsupported("PostgreSQL fails on values that a float32 rounds to zero")
    is_text = kind_of(site.arg_type()) == "string"
    return _from_text(site.args[0]) if is_text else site.fill(PLAIN)


def _read_date(site: Site) -> str:
    """By arithmetic, since before version 16 a failed cast cannot give NULL."""
    parts = f"CAST(regexp_match({site.args[0]}, '^([0-9]+)-([0-9]+)-([0-9]+)') AS INTEGER[])"
    day = "make_date(p[1], p[2], 1) + (p[3] - 1)"
    valid = f"CASE WHEN EXTRACT(DAY FROM {day}) = p[3] THEN {day} END"
    return _with_names(f"CASE WHEN p[1] > 0 AND p[2] BETWEEN 1 AND 12 THEN {valid} END", p=parts)


def _change_moment(site: Site) -> str:
    is_alike = kind_of(site.arg_type()) == kind_of(type_of(site.call))
    return site.args[0] if is_alike else site.fill("timezone('UTC', {0})")


def _fitted(number: str) -> Callable[[Site], str]:
    """An exact number in the call's type, or NULL."""

    def write(site: Site) -> str:
        result, value = type_of(site.call), site.fill(number)
        is_decimal = kind_of(result) == "decimal"
        limit = 10 ** (result.precision - result.scale) if is_decimal else 2**63
        fits = f"{value} {'>' if is_decimal else '>='} -{limit} AND {value} < {limit}"
        return f"CAST(CASE WHEN {fits} THEN {value} END AS {site.type})"

    return write


def _one_of(direction: str) -> Callable[[Site], str]:
    def write(site: Site) -> str:
        if kind(site.call) == "list":
            raise Unsupported("PostgreSQL has no arrays of arrays")
        value, *score = site.args
        keys = [site.dialect.key(sql, site.arg_type(at)) + direction for at, sql in enumerate(score, 1)]
        order = f" ORDER BY {', '.join(keys)}" if keys else ""
        return f"(array_agg({value}{order}))[1]"

    return write


def _in_list(site: Site) -> str:
    if (texts := choices_as_text(site)) is None:
        return listed_sql(site)
    items = ",".join('"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts)
    choices = f"CAST({_spelled('{' + items + '}')} AS {site.dialect.type_name(site.arg_type(1))})"
    return f"({site.args[0]} = ANY({choices}))"


def _from_items(select: str) -> Rule:
    """An array from a query over the list {0}. Its items are `u`, and {1} is that as a key."""

    def write(site: Site) -> str:
        query = select.format(site.args[0], site.dialect.key("u", site.arg_type().value_type))
        return f"CASE WHEN {site.args[0]} IS NOT NULL THEN ARRAY({query}) END"

    return write


def _index_of(site: Site) -> str:
    """An array need not start at 1, and a column's collation may take unequal texts for equal."""
    items, wanted = site.args[0], site.dialect.key(site.args[1], site.arg_type(1))
    return f"CAST(coalesce(array_position({items}, {wanted}) - array_lower({items}, 1), -1) AS BIGINT)"


def _spelled(text: str) -> str:
    if not can_spell(text):
        raise Unsupported("PostgreSQL's text cannot hold NUL")
    return text_literal(text)


class PostgresDialect(Dialect):
    name = "PostgreSQL"
    types = TYPES
    patterns = "postgres"
    full_join_needs_key = True
    merges_steps = True
    stores_steps = True
    # Unlike IS NOT DISTINCT FROM, this can be a hash join.
    same_key = "(ARRAY[{0}] = ARRAY[{1}])"
    hashed = f"((hashtextextended(CAST(ROW({{0}}) AS TEXT), 0) & {2**53 - 1}) / {2**53}.0)"
    functions: ClassVar[Mapping[str, Rule | None]] = {
        **dict.fromkeys(("eq:list", "ne:list", "same:list", "is_in:list", "min:binary", "max:binary")),
        **dict.fromkeys(("remainder:float", "atan2", "tanh", "sha1")),
        # Its patterns prefer the longest match, so none may give text.
        **dict.fromkeys(("regex_group", "regex_groups", "regex_captures")),
        "in_list": _in_list,
        "hex_int": "CAST(CAST('x' || lpad({0}, 16, '0') AS BIT(64)) AS BIGINT)",
        "add:float": _adding("+"),
        "sub:float": _adding("-"),
        "mul:float": _scaling("*"),
        "div": _scaling("/"),
        "try_add": _fitted("(CAST({0} AS NUMERIC) + {1})"),
        "try_sub": _fitted("(CAST({0} AS NUMERIC) - {1})"),
        "try_mul": _fitted("(CAST({0} AS NUMERIC) * {1})"),
        "quotient:decimal": "div({0}, {1})",
        "pow": _power,
        "bit_xor": "({0} # {1})",
        "rint": "round({0})",
        "round_half_away": (
            "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN {0} + sign({0}) / 2 ELSE round({0}) END"
        ),
        "exp": _EXP,
        "is_negative_zero": "(abs({0}) = 0 AND CAST({0} AS TEXT) = '-0')",
        # avg() keeps only 16 digits of exact numbers, and squares doubles, which may overflow.
        "mean": "CAST(round(CAST(sum({0}){over} AS NUMERIC), 80) / count({0}){over} AS {type})",
        "mean:float": "(sum({0}){over} / count({0}){over})",
        "min:boolean": "bool_and({0}){over}",
        "max:boolean": "bool_or({0}){over}",
        "try_sum": _fitted("sum({0})"),
        **dict.fromkeys(("first", "last", "min_by"), _one_of(" ASC")),
        "max_by": _one_of(" DESC"),
        # ICU's root locale maps case as Python does.
        "upper": '(upper({0} COLLATE "und-x-icu") COLLATE "C")',
        "lower": '(lower({0} COLLATE "und-x-icu") COLLATE "C")',
        "ends_with": "(right({0}, length({1})) = {1})",
        "contains": "(strpos({0}, {1}) > 0)",
        "split": "CASE WHEN {0} = '' THEN ARRAY[''] ELSE string_to_array({0}, {1}) END",
        "url_encode": "CASE WHEN {0} IS NOT NULL THEN array_to_string(ARRAY("
        "SELECT CASE WHEN u ~ '[-.0-9A-Z_a-z~]' THEN u "
        "ELSE regexp_replace(upper(encode(convert_to(u, 'UTF8'), 'hex')), '..', E'%\\\\&', 'g') END "
        "FROM unnest(string_to_array({0}, NULL)) u), '') END",
        "sha256": "encode(sha256(convert_to({0}, 'UTF8')), 'hex')",
        "regex_contains": '({0} COLLATE "C" ~ {pattern})',
        "list_get": "({0})[CASE WHEN {1} > 0 THEN array_lower({0}, 1) + {1} - 1 "
        "ELSE array_upper({0}, 1) + {1} + 1 END]",
        "item": "({0})[CAST(array_lower({0}, 1) + {1} AS INTEGER)]",
        "index_of:list": _index_of,
        "join": "array_to_string({0}, {1})",
        "list_total": "(SELECT CAST(coalesce(sum(u), 0) AS {type}) FROM unnest({0}) u)",
        "list_sort": _from_items("SELECT u FROM unnest({0}) u ORDER BY {1}"),
        "list_sort_down": _from_items("SELECT u FROM unnest({0}) u ORDER BY {1} DESC NULLS LAST"),
        "list_sorted_unique": _from_items("SELECT DISTINCT {1} FROM unnest({0}) u ORDER BY 1"),
        "list_unique": _from_items(
            "SELECT {1} FROM unnest({0}) WITH ORDINALITY AS items(u, place) GROUP BY 1 ORDER BY min(place)"
        ),
        "second": f"({_MICROSECONDS} / 1000000)",
        "microsecond": f"({_MICROSECONDS} % 1000000)",
        "epoch_us": "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
        # In two parts, since an interval is multiplied in doubles.
        "from_epoch_us": (
            f"(DATE '1970-01-01' + CAST({{0}} / {DAY_US} AS INTEGER) "
            f"+ {{0}} % {DAY_US} * INTERVAL '1 microsecond')"
        ),
        "add_months": "CAST({0} + make_interval(months => CAST({1} AS INTEGER)) AS DATE)",
        "to_local": _in_zone,
        "from_local": _in_zone,
    }
    casts: ClassVar[Mapping[tuple[str, str], Rule | None]] = {
        **{(a, b): _to_exact for a in (*NUMBERS, "string") for b in ("integer", "decimal")},
        **{(a, b): _change_moment for a in ("timestamp", "instant") for b in ("timestamp", "instant")},
        ("float", "float"): _to_double,
        ("string", "float"): _to_double,
        ("string", "date"): _read_date,
        ("decimal", "string"): lambda s: f"CAST(round({s.args[0]}, {s.arg_type().scale}) AS TEXT)",
        ("date", "string"): "to_char(CAST({0} AS TIMESTAMP), 'YYYY-MM-DD')",
        ("timestamp", "string"): "rtrim(rtrim(to_char({0}, 'YYYY-MM-DD HH24:MI:SS.US'), '0'), '.')",
        ("duration", "integer"): _to_exact,
        ("integer", "duration"): PLAIN,
    }
    aggregates: ClassVar[Mapping[str, str]] = {
        "first_not_null": "(array_agg({0}) FILTER (WHERE {0} IS NOT NULL){over})[1]"
    }

    def type_name(self, arrow: pa.DataType) -> str:
        kind = kind_of(arrow)
        if kind == "list" and kind_of(arrow.value_type) not in ("list", "duration", "null"):
            return f"{self.type_name(arrow.value_type)}[]"
        return "TIMESTAMPTZ" if kind == "instant" and arrow.unit == "us" else super().type_name(arrow)

    def text(self, value: str) -> str:
        return f"CAST({_spelled(value)} AS TEXT)"

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        kind = "null" if value is None else kind_of(arrow)
        if kind == "list":
            items = ", ".join(self.literal(item, arrow.value_type) for item in value)
            return f"CAST(ARRAY[{items}] AS {self.type_name(arrow)})"
        if kind == "binary":
            return f"decode('{value.hex()}', 'hex')"
        if kind == "instant" and value.tzinfo is None:
            value = value.replace(tzinfo=dt.UTC)
        return super().literal(value, arrow)

    def fail(self, message: str, type: str) -> str:
        return f"CASE WHEN {failing(message)} THEN CAST(NULL AS {type}) END"

    def key(self, sql: str, arrow: pa.DataType) -> str:
        if kind_of(arrow) == "list":
            raise Unsupported("PostgreSQL compares arrays in another way")
        return f'({sql} COLLATE "C")' if kind_of(arrow) == "string" else sql


class WithoutIcu(PostgresDialect):
    """For a server that was built without ICU."""

    functions: ClassVar[Mapping[str, Rule | None]] = {
        **PostgresDialect.functions,
        "upper": None,
        "lower": None,
    }


POSTGRES = PostgresDialect()
POSTGRES_WITHOUT_ICU = WithoutIcu()
