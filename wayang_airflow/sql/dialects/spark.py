"""Spark's dialect. It assumes the session settings in `platforms.spark.settings.SQL_SETTINGS`."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.nodes import Call, Expr
from wayang_airflow.expressions.values import EPOCH, NANOSECONDS, kind_of, type_of
from wayang_airflow.sql import functions, patterns
from wayang_airflow.sql.dialect import Dialect, Rule, Site, Unsupported, median
from wayang_airflow.sql.patterns import pattern_sql
from wayang_airflow.sql.spark_casts import CASTS, INFINITY, micros
from wayang_airflow.sql.spark_types import carrier, holds

TYPES = {
    pa.null(): "VOID",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.bool_(): "BOOLEAN",
    pa.date32(): "DATE",
    pa.string(): "STRING",
    pa.binary(): "BINARY",
    pa.timestamp("us"): "TIMESTAMP_NTZ",
    pa.timestamp("us", "UTC"): "TIMESTAMP",
}
#: Spark would take `${...}` for a variable, even inside quotes.
_ESCAPED = re.compile(r"['\\$\x00-\x1f]")
#: The functions that only choose among their arguments, and so work on any type.
_CHOOSING = ("case", "coalesce", "is_null", "count")
_LONG_DIGITS = 18
# Spark's own floor gives a BIGINT, and its round goes through decimal text.
_FLOOR = "CASE WHEN rint({0}) > {0} THEN rint({0}) - 1 ELSE rint({0}) END"
_EXACT_SUM = "sum(CAST({0} AS DECIMAL(20, 0)))"


def _quotient(site: Site) -> str:
    if kind_of(site.arg_type()) == "decimal" and type_of(site.call).precision > _LONG_DIGITS:
        raise Unsupported("Spark cannot divide such wide decimals exactly")
    return site.fill("CAST({0} div {1} AS {type})")


def _integer_sum(site: Site) -> str:
    """A partial sum of BIGINTs may overflow though the total does not."""
    return site.fill(_EXACT_SUM if site.arg_type().bit_width == 64 else "sum({0})")


def _mean(total: Callable[[Site], str]) -> Callable[[Site], str]:
    """Spark's own average rounds decimals to four more places, and adds integers as doubles."""
    return lambda site: f"(CAST({total(site)} AS DOUBLE) / nullif(count({site.args[0]}), 0))"


def _split(site: Site) -> str:
    separator = patterns.portable(re.escape(site.value(1)), "java")
    return f"split({site.args[0]}, {site.dialect.text(separator)}, -1)"


def _extract(site: Site) -> str:
    """Spark gives empty text both where there is no match and for a group that took no part."""
    text, pattern, group = site.args[0], pattern_sql(site), site.value(2)
    parsed = patterns.parser.parse(site.value(1))
    found = f"regexp_extract({text}, {pattern}, {group})"
    if group == 0 or any(str(code) == "SUBPATTERN" and value[0] == group for code, value in parsed):
        return f"CASE WHEN regexp_like({text}, {pattern}) THEN {found} END"
    if parsed.state.groupwidths[group][0] == 0:
        raise Unsupported("Spark cannot tell an empty group from an unused one")
    return f"nullif({found}, '')"


def _replacement(site: Site, shift: int) -> str:
    pieces = (site.value(index) for index in range(2, len(site.args)))
    # A digit is escaped too, or it would lengthen the number of the group before it.
    return "".join(
        f"${piece + shift}" if isinstance(piece, int) else re.sub(r"[\\$0-9]", r"\\\g<0>", piece)
        for piece in pieces
    )


def _replace_all(site: Site) -> str:
    replacement = site.dialect.text(_replacement(site, 0))
    return f"regexp_replace({site.args[0]}, {pattern_sql(site, every_match=True)}, {replacement})"


def _replace_first(site: Site) -> str:
    """Spark replaces every match, so the pattern is made to match only once."""
    once = site.dialect.text(rf"\A((?s:.*?))({patterns.portable(site.value(1), 'java')})")
    return f"regexp_replace({site.args[0]}, {once}, {site.dialect.text('$1' + _replacement(site, 2))})"


def _whole(expression: str) -> str:
    return f"CAST({expression} AS BIGINT)"


class SparkDialect(Dialect):
    name = "Spark"
    types = TYPES
    patterns = "java"
    joins: ClassVar[Mapping[str, str]] = {**Dialect.joins, "semi": "LEFT SEMI JOIN", "anti": "LEFT ANTI JOIN"}
    pinned = "CASE WHEN monotonically_increasing_id() >= 0 THEN {0} END"
    deepest = 40
    casts = CASTS
    functions: ClassVar[Mapping[str, Rule | None]] = {
        **functions.STANDARD,
        # A long list becomes a set, in which -0.0 is not 0.0.
        "is_in:float": lambda s: (
            f"(({s.args[0]} + 0D) IN ({', '.join(f'{arg} + 0D' for arg in s.args[1:])}))"
        ),
        "quotient": _quotient,
        "round_half_away": "CASE WHEN abs({0} - rint({0})) = 0.5D THEN {0} + signum({0}) / 2 "
        "ELSE rint({0}) END",
        "floor:float": _FLOOR,
        "ceil:float": f"(- {_FLOOR.format('(- {0})')})",
        "floor": "CAST(floor({0}) AS {type})",
        "ceil": "CAST(ceil({0}) AS {type})",
        "exp": "exp({0})",
        "power": f"CASE WHEN ({{0}} = 1 AND {{1}} IS NOT NULL) OR ({{0}} = -1 AND abs({{1}}) = {INFINITY}) "
        "THEN 1D ELSE pow({0}, {1}) END",
        "is_nan": "({0} = CAST('NaN' AS DOUBLE))",
        "is_finite": f"(abs({{0}}) < {INFINITY})",
        "len_chars": _whole("length({0})"),
        "len_bytes": _whole("octet_length({0})"),
        "upper": "upper({0})",
        "lower": "lower({0})",
        "strip": "trim(BOTH {1} FROM {0})",
        "lstrip": "trim(LEADING {1} FROM {0})",
        "rstrip": "trim(TRAILING {1} FROM {0})",
        "starts_with": "startswith({0}, {1})",
        "ends_with": "endswith({0}, {1})",
        "contains": "contains({0}, {1})",
        "substring": "substring({0}, CAST({1} + 1 AS INT), CAST({2} AS INT))",
        "split": _split,
        "list_len": _whole("array_size({0})"),
        "list_get": "try_element_at({0}, CAST({1} AS INT))",
        "struct_field": lambda site: f"({site.args[0]})[{site.dialect.text(site.value(1))}]",
        "regex_contains": lambda site: f"regexp_like({site.args[0]}, {pattern_sql(site)})",
        "regex_count": lambda site: _whole(f"regexp_count({site.args[0]}, {pattern_sql(site, True)})"),
        "regex_extract": _extract,
        "regex_replace": _replace_first,
        "regex_replace_all": _replace_all,
        "iso_year": _whole("EXTRACT(YEAROFWEEK FROM {0})"),
        "week": _whole("weekofyear({0})"),
        "ordinal_day": _whole("dayofyear({0})"),
        "weekday": _whole("weekday({0}) + 1"),
        "second": _whole("second({0})"),
        "microsecond": f"pmod({micros('{0}')}, 1000000)",
        "epoch_days": _whole("unix_date({0})"),
        "epoch_us": micros("{0}"),
        "from_epoch_us": "CAST(timestamp_micros({0}) AS TIMESTAMP_NTZ)",
        "add_days": "date_add({0}, CAST({1} AS INT))",
        "add_months": "add_months({0}, CAST({1} AS INT))",
        "to_local": "convert_timezone('UTC', {1}, CAST({0} AS TIMESTAMP_NTZ))",
        # Java takes the earlier instant where a clock time comes twice.
        "from_local": None,
        "sum:integer": lambda site: f"CAST({_integer_sum(site)} AS {site.type})",
        "mean:integer": _mean(_integer_sum),
        "mean:decimal": _mean(lambda site: f"sum({site.args[0]})"),
        "median": median("{0}"),
    }

    def check(self, node: Expr) -> None:
        if not isinstance(node, Call) or node.function in _CHOOSING:
            return
        if node.type == pa.uint64() and node.function not in ("cast", "try_cast", "min", "max"):
            raise Unsupported("Spark has no unsigned 64-bit arithmetic")
        for arrow in map(type_of, node.args):
            # Spark puts NULL first within a list or a struct, and cannot compare maps.
            if holds(arrow, pa.types.is_map) or (
                pa.types.is_nested(arrow) and node.function in ("lt", "le", "gt", "ge", "min", "max")
            ):
                raise Unsupported(f"Spark has no exact {node.function} for {arrow}")

    def type_name(self, arrow: pa.DataType) -> str:
        held = carrier(arrow)
        if held is None:
            raise Unsupported(f"Spark has no type for {arrow}")
        match kind_of(held):
            case "list":
                return f"ARRAY<{self.type_name(held.value_type)}>"
            case "map":
                return f"MAP<{self.type_name(held.key_type)}, {self.type_name(held.item_type)}>"
            case "struct":
                return f"STRUCT<{', '.join(f'{quoted(f.name)}: {self.type_name(f.type)}' for f in held)}>"
        return super().type_name(held)

    def text(self, value: str) -> str:
        return "'" + _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", value) + "'"

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        kind = "null" if value is None else kind_of(arrow)
        if kind == "binary":
            return f"X'{value.hex()}'"
        if kind == "list":
            items = ", ".join(self.literal(item, arrow.value_type) for item in value)
            return f"CAST(array({items}) AS {self.type_name(arrow)})"
        if kind == "time" or (kind in ("timestamp", "instant") and arrow.unit == "ns"):
            moment = dt.datetime.combine(EPOCH, value) if kind == "time" else value
            since = moment.replace(tzinfo=None) - (moment.utcoffset() or dt.timedelta()) - EPOCH
            count = since // dt.timedelta(microseconds=1) * 1000 // NANOSECONDS[arrow.unit]
            return f"CAST({count} AS {self.type_name(arrow)})"
        return super().literal(value, arrow)

    def fail(self, message: str, type: str) -> str:
        return f"CAST(raise_error({message}) AS {type})"

    def key(self, sql: str, arrow: pa.DataType) -> str:
        if holds(arrow, pa.types.is_map):
            raise Unsupported("Spark cannot compare maps")
        return sql


def quoted(name: str) -> str:
    if "${" in name:
        raise Unsupported(f"Spark would read a variable in the field name {name!r}")
    return "`" + name.replace("`", "``") + "`"


SPARK = SparkDialect()
