"""PostgreSQL's dialect, for version 14 and later in UTF-8. It holds a duration as a count of microseconds.

Nothing in it depends on the session's time zone, date style or collation.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.values import FLOAT64, NUMBERS, integer_range, kind_of, type_of
from wayang_airflow.sql import casts, functions, postgres_floats
from wayang_airflow.sql.dialect import Dialect, Rule, Site, Unsupported, median
from wayang_airflow.sql.patterns import pattern_sql
from wayang_airflow.sql.postgres_floats import INFINITY, with_names
from wayang_airflow.storage.databases.postgres import literals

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
_DAY_US = 86_400_000_000


def _field(name: str) -> str:
    return f"CAST(EXTRACT({name} FROM {{0}}) AS BIGINT)"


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
    return postgres_floats.from_text(site.args[0]) if is_text else site.fill(casts.PLAIN)


def _read_date(site: Site) -> str:
    """By arithmetic, since before version 16 a failed cast cannot give NULL."""
    parts = f"CAST(regexp_match({site.args[0]}, '^([0-9]+)-([0-9]+)-([0-9]+)') AS INTEGER[])"
    day = "make_date(p[1], p[2], 1) + (p[3] - 1)"
    valid = f"CASE WHEN EXTRACT(DAY FROM {day}) = p[3] THEN {day} END"
    return with_names(f"CASE WHEN p[1] > 0 AND p[2] BETWEEN 1 AND 12 THEN {valid} END", p=parts)


def _change_moment(site: Site) -> str:
    is_alike = kind_of(site.arg_type()) == kind_of(type_of(site.call))
    return site.args[0] if is_alike else site.fill("timezone('UTC', {0})")


class PostgresDialect(Dialect):
    name = "PostgreSQL"
    types = TYPES
    patterns = "postgres"
    # Unlike IS NOT DISTINCT FROM, this can be a hash join.
    same_key = "(ARRAY[{0}] = ARRAY[{1}])"
    hashed = f"((hashtextextended(CAST(ROW({{0}}) AS TEXT), 0) & {2**53 - 1}) / {2**53}.0)"
    functions: ClassVar[Mapping[str, Rule | None]] = {
        **functions.STANDARD,
        **dict.fromkeys(("eq:list", "ne:list", "same:list", "is_in:list", "min:binary", "max:binary")),
        "add:float": postgres_floats.adding("+"),
        "sub:float": postgres_floats.adding("-"),
        "mul:float": postgres_floats.scaling("*"),
        "div": functions.dividing(postgres_floats.scaling("/")),
        "power": postgres_floats.power,
        "exp": postgres_floats.EXP,
        "remainder:float": None,
        "quotient": "({0} / {1})",
        "quotient:decimal": "div({0}, {1})",
        "round_half_away": (
            "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN {0} + sign({0}) / 2 ELSE round({0}) END"
        ),
        "floor": "CAST(floor({0}) AS {type})",
        "ceil": "CAST(ceil({0}) AS {type})",
        "is_nan": "({0} = 'NaN')",
        "is_finite": f"(abs({{0}}) < {INFINITY})",
        "len_chars": "CAST(length({0}) AS BIGINT)",
        "len_bytes": "CAST(octet_length({0}) AS BIGINT)",
        # ICU's root locale maps case as Python does.
        "upper": '(upper({0} COLLATE "und-x-icu") COLLATE "C")',
        "lower": '(lower({0} COLLATE "und-x-icu") COLLATE "C")',
        "strip": "btrim({0}, {1})",
        "lstrip": "ltrim({0}, {1})",
        "rstrip": "rtrim({0}, {1})",
        "starts_with": "starts_with({0}, {1})",
        "ends_with": "(right({0}, length({1})) = {1})",
        "contains": "(strpos({0}, {1}) > 0)",
        "substring": "substr({0}, CAST({1} + 1 AS INTEGER), CAST({2} AS INTEGER))",
        "split": "CASE WHEN {0} = '' THEN ARRAY[''] ELSE string_to_array({0}, {1}) END",
        "struct_field": None,
        "list_len": "CAST(cardinality({0}) AS BIGINT)",
        "list_get": "({0})[CASE WHEN {1} > 0 THEN array_lower({0}, 1) + {1} - 1 "
        "ELSE array_upper({0}, 1) + {1} + 1 END]",
        "regex_contains": lambda site: f"({site.args[0]} ~ {pattern_sql(site)})",
        "iso_year": _field("ISOYEAR"),
        "week": _field("WEEK"),
        "ordinal_day": _field("DOY"),
        "weekday": _field("ISODOW"),
        "second": f"({_field('MICROSECONDS')} / 1000000)",
        "microsecond": f"({_field('MICROSECONDS')} % 1000000)",
        "epoch_days": "CAST({0} - DATE '1970-01-01' AS BIGINT)",
        "epoch_us": "CAST(EXTRACT(EPOCH FROM {0}) * 1000000 AS BIGINT)",
        # In two parts, since an interval is multiplied in doubles.
        "from_epoch_us": (
            f"(DATE '1970-01-01' + CAST({{0}} / {_DAY_US} AS INTEGER) "
            f"+ {{0}} % {_DAY_US} * INTERVAL '1 microsecond')"
        ),
        "add_days": "({0} + CAST({1} AS INTEGER))",
        "add_months": "CAST({0} + make_interval(months => CAST({1} AS INTEGER)) AS DATE)",
        "to_local": _in_zone,
        "from_local": _in_zone,
        # avg() keeps only 16 digits of exact numbers, and squares doubles, which may overflow.
        "mean": "CAST(round(CAST(sum({0}) AS NUMERIC), 80) / count({0}) AS {type})",
        "mean:float": "(sum({0}) / count({0}))",
        "min:boolean": "bool_and({0})",
        "max:boolean": "bool_or({0})",
        "median": median("{0}"),
    }
    casts: ClassVar[Mapping[tuple[str, str], Rule | None]] = {
        **casts.STANDARD,
        **{(a, b): _to_exact for a in (*NUMBERS, "string") for b in ("integer", "decimal")},
        **{(a, b): _change_moment for a in ("timestamp", "instant") for b in ("timestamp", "instant")},
        ("float", "float"): _to_double,
        ("string", "float"): _to_double,
        ("string", "date"): _read_date,
        ("decimal", "string"): lambda s: f"CAST(round({s.args[0]}, {s.arg_type().scale}) AS TEXT)",
        ("date", "string"): "to_char(CAST({0} AS TIMESTAMP), 'YYYY-MM-DD')",
        ("timestamp", "string"): "rtrim(rtrim(to_char({0}, 'YYYY-MM-DD HH24:MI:SS.US'), '0'), '.')",
        ("duration", "integer"): _to_exact,
        ("integer", "duration"): casts.PLAIN,
    }

    def type_name(self, arrow: pa.DataType) -> str:
        kind = kind_of(arrow)
        if kind == "list" and kind_of(arrow.value_type) not in ("list", "duration", "null"):
            return f"{self.type_name(arrow.value_type)}[]"
        return "TIMESTAMPTZ" if kind == "instant" and arrow.unit == "us" else super().type_name(arrow)

    def text(self, value: str) -> str:
        if not literals.can_spell(value):
            raise Unsupported("PostgreSQL's text cannot hold NUL")
        return f"CAST({literals.text_literal(value)} AS TEXT)"

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        kind = "null" if value is None else kind_of(arrow)
        if kind == "list":
            items = ", ".join(self.literal(item, arrow.value_type) for item in value)
            return f"CAST(ARRAY[{items}] AS {self.type_name(arrow)})"
        if kind in ("binary", "instant") and self.type_name(arrow):
            return str(literals.literal(value, arrow))
        return super().literal(value, arrow)

    def fail(self, message: str, type: str) -> str:
        return f"CASE WHEN {literals.failing(message)} THEN CAST(NULL AS {type}) END"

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
