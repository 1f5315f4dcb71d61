"""DuckDB's dialect. It holds a duration as a count of its unit, and an instant in nanoseconds as UTC."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import pyarrow as pa

from wayang_airflow.expressions.values import DIGITS, NANOSECONDS, NUMBERS, kind_of, type_of
from wayang_airflow.sql import casts, functions
from wayang_airflow.sql.dialect import Dialect, Rule, Site, Unsupported
from wayang_airflow.sql.patterns import pattern_sql

TYPES = {
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint8(): "UTINYINT",
    pa.uint16(): "USMALLINT",
    pa.uint32(): "UINTEGER",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.bool_(): "BOOLEAN",
    pa.date32(): "DATE",
    pa.string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.time64("us"): "TIME",
    pa.time64("ns"): "TIME_NS",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("ns"): "TIMESTAMP_NS",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}
#: For every connection. Without the last, a table's name could find a variable of the calling Python code.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
#: Decimals of up to this many digits are 64-bit integers, and arithmetic on two of them stays so.
_NARROW = 18
_TRY = "TRY_CAST({0} AS {type})"


def held_as(arrow: pa.DataType) -> pa.DataType:
    """The Arrow type of the DuckDB type that holds these values."""
    match kind_of(arrow):
        case "null":
            return pa.int32()
        case "duration":
            return pa.int64()
        case "timestamp" | "instant":
            return pa.timestamp("ns") if arrow.unit == "ns" else pa.timestamp("us", arrow.tz and "UTC")
        case "time":
            return arrow if arrow.unit == "ns" else pa.time64("us")
        case "list":
            return pa.list_(held_as(arrow.value_type))
        case "map":
            return pa.map_(held_as(arrow.key_type), held_as(arrow.item_type))
        case "struct":
            return pa.struct([(field.name, held_as(field.type)) for field in arrow])
    return arrow


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _decimal_sum(sign: str) -> Callable[[Site], str]:
    return lambda site: site.fill(f"CAST(CAST({{0}} AS {{type}}) {sign} CAST({{1}} AS {{type}}) AS {{type}})")


def _decimal_product(site: Site) -> str:
    left, source = site.args[0], site.arg_type()
    if type_of(site.call).precision > _NARROW >= source.precision:
        left = f"CAST({left} AS DECIMAL({_NARROW + 1}, {source.scale}))"
    return f"CAST({left} * {site.args[1]} AS {site.type})"


def _quotient(site: Site) -> str:
    if kind_of(site.arg_type()) == "integer":
        return site.fill("({0} // {1})")
    # DuckDB divides decimals as doubles, so divide their digits.
    left, right = (f"CAST(replace(CAST({arg} AS VARCHAR), '.', '') AS HUGEINT)" for arg in site.args)
    return f"({left} // {right})"


def _round_decimal(site: Site) -> str:
    source = site.arg_type()
    roomy = f"CAST({site.args[0]} AS DECIMAL({min(source.precision + 1, DIGITS)}, {source.scale}))"
    return f"CAST(round({roomy}, {site.value(1)}) AS {site.type})"


def _replace(options: str) -> Callable[[Site], str]:
    def write(site: Site) -> str:
        pieces = [site.value(index) for index in range(2, len(site.args))]
        if any(isinstance(piece, int) and piece > 9 for piece in pieces):
            raise Unsupported("a replacement in DuckDB can name only nine groups")
        text = "".join(f"\\{p}" if isinstance(p, int) else p.replace("\\", "\\\\") for p in pieces)
        pattern = pattern_sql(site, every_match=bool(options))
        return f"regexp_replace({site.args[0]}, {pattern}, {site.dialect.text(text)}{options})"

    return write


def _change_moment(site: Site) -> str:
    """Through counts, since DuckDB's own casts round, and are slow for time zones."""
    value, source, target = site.args[0], site.arg_type(), type_of(site.call)
    if held_as(source) == held_as(target) and NANOSECONDS[target.unit] <= NANOSECONDS[source.unit]:
        return value
    if target.unit == "ns":
        return f"TRY_CAST(make_timestamp(epoch_us({value})) AS TIMESTAMP_NS)"
    count, unit = (f"epoch_ns({value})", 1) if source.unit == "ns" else (f"epoch_us({value})", 1000)
    if NANOSECONDS[target.unit] > NANOSECONDS[source.unit]:
        step = NANOSECONDS[target.unit] // unit
        count = f"({count} - ({count} % {step} + {step}) % {step})" + (" // 1000" if unit == 1 else "")
    return f"make_timestamp{'tz' if target.tz else ''}({count})"


def _read_moment(site: Site) -> str:
    target = type_of(site.call)
    if target.unit == "ns":
        return site.fill(_TRY)
    instant = site.fill("TRY_CAST({0} AS TIMESTAMPTZ)")
    return site.apply("try_cast", target, (instant, pa.timestamp("us", "UTC")))


def _decimal_text(site: Site) -> str:
    """With no digit before the point in its type, DuckDB writes ".5"."""
    if site.arg_type().precision > site.arg_type().scale:
        return site.fill(casts.PLAIN)
    return site.fill(r"regexp_replace(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')")


class DuckDbDialect(Dialect):
    name = "DuckDB"
    types = TYPES
    patterns = "re2"
    calls_python = True
    joins: ClassVar[Mapping[str, str]] = {**Dialect.joins, "semi": "SEMI JOIN", "anti": "ANTI JOIN"}
    hashed = "((hash(hash({0})) >> 11) / 9007199254740992)"
    functions: ClassVar[Mapping[str, Rule | None]] = {
        **functions.STANDARD,
        "add:decimal": _decimal_sum("+"),
        "sub:decimal": _decimal_sum("-"),
        "mul:decimal": _decimal_product,
        "quotient": _quotient,
        "round": _round_decimal,
        "round_half_away": "round({0})",
        "floor": "CAST(floor({0}) AS {type})",
        "ceil": "CAST(ceil({0}) AS {type})",
        "exp": "exp({0})",
        "power": "pow({0}, {1})",
        "is_nan": "isnan({0})",
        "is_finite": "isfinite({0})",
        "len_chars": "length({0})",
        "len_bytes": "strlen({0})",
        "upper": "wayang_upper({0})",
        "lower": "wayang_lower({0})",
        "strip": "trim({0}, {1})",
        "lstrip": "ltrim({0}, {1})",
        "rstrip": "rtrim({0}, {1})",
        "starts_with": "starts_with({0}, {1})",
        "ends_with": "ends_with({0}, {1})",
        "contains": "contains({0}, {1})",
        "substring": "substring({0}, {1} + 1, {2})",
        "split": "string_split({0}, {1})",
        # DuckDB's own keeps a letter and its accents together.
        "reverse": "array_to_string(list_reverse(string_split({0}, '')), '')",
        "list_len": "len({0})",
        "list_get": "list_extract({0}, {1})",
        "struct_field": lambda site: f"struct_extract({site.args[0]}, {site.dialect.text(site.value(1))})",
        "regex_contains": lambda site: f"regexp_matches({site.args[0]}, {pattern_sql(site)})",
        "regex_count": lambda site: f"len(regexp_extract_all({site.args[0]}, {pattern_sql(site, True)}))",
        # regexp_extract gives empty text where there is no match.
        "regex_extract": lambda s: f"(regexp_extract_all({s.args[0]}, {pattern_sql(s)}, {s.value(2)})[1])",
        "regex_replace": _replace(""),
        "regex_replace_all": _replace(", 'g'"),
        "iso_year": "isoyear({0})",
        "week": "week({0})",
        "ordinal_day": "dayofyear({0})",
        "weekday": "isodow({0})",
        "second": "second({0})",
        "microsecond": "(microsecond({0}) % 1000000)",
        "epoch_days": "({0} - DATE '1970-01-01')",
        "epoch_us": "epoch_us({0})",
        "from_epoch_us": "make_timestamp({0})",
        "add_days": "({0} + CAST({1} AS INTEGER))",
        "add_months": "CAST({0} + to_months(CAST({1} AS INTEGER)) AS DATE)",
        "to_local": "timezone({1}, {0})",
        "from_local": "timezone({1}, {0})",
        "median": "median({0})",
    }
    casts: ClassVar[Mapping[tuple[str, str], Rule | None]] = {
        **{(source, target): _TRY for source in (*NUMBERS, "string") for target in NUMBERS},
        **casts.STANDARD,
        ("float", "integer"): "TRY_CAST(trunc({0}) AS {type})",
        ("decimal", "integer"): "TRY_CAST(trunc({0}) AS {type})",
        ("float", "decimal"): "TRY_CAST(CAST({0} AS VARCHAR) AS {type})",
        ("float", "string"): "replace(CAST({0} AS VARCHAR), '-nan', 'nan')",
        ("decimal", "string"): _decimal_text,
        ("timestamp", "string"): casts.PLAIN,
        ("date", "timestamp"): _TRY,
        ("string", "date"): _TRY,
        ("string", "timestamp"): _read_moment,
        ("string", "instant"): _read_moment,
        **{(a, b): _change_moment for a in ("timestamp", "instant") for b in ("timestamp", "instant")},
        ("duration", "integer"): _TRY,
        ("integer", "duration"): _TRY,
    }

    def type_name(self, arrow: pa.DataType) -> str:
        return _type_name(self, arrow)

    def text(self, value: str) -> str:
        parts = ["'" + part.replace("'", "''") + "'" for part in value.split("\0")]
        return parts[0] if len(parts) == 1 else f"concat_ws(chr(0), {', '.join(parts)})"

    def literal(self, value: Any, arrow: pa.DataType) -> str:
        kind = "null" if value is None else kind_of(arrow)
        if kind == "binary":
            return f"unhex('{value.hex()}')"
        if kind == "list":
            items = ", ".join(self.literal(item, arrow.value_type) for item in value)
            return f"CAST([{items}] AS {self.type_name(arrow)})"
        text = super().literal(value, arrow)
        if kind == "float" and repr(float(value)) == "-0.0":
            # DuckDB merges expressions that differ only in a zero's sign, unless they are volatile.
            return f"CAST(random() * {text} AS {self.type_name(arrow)})"
        return text

    def fail(self, message: str, type: str) -> str:
        return f"CAST(error({message}) AS {type})"


@functools.lru_cache(maxsize=1024)
def _type_name(dialect: Dialect, arrow: pa.DataType) -> str:
    match kind_of(arrow):
        case "list":
            return f"{_type_name(dialect, arrow.value_type)}[]"
        case "map":
            return f"MAP({_type_name(dialect, arrow.key_type)}, {_type_name(dialect, arrow.item_type)})"
        case "struct":
            names = {field.name.lower() for field in arrow if field.name and "\0" not in field.name}
            if not names or len(names) < arrow.num_fields:
                raise Unsupported(f"DuckDB cannot tell apart the fields of {arrow}")
            return f"STRUCT({', '.join(f'{quoted(f.name)} {_type_name(dialect, f.type)}' for f in arrow)})"
    return Dialect.type_name(dialect, held_as(arrow))


DUCKDB = DuckDbDialect()


def macros(sql: str) -> dict[str, str]:
    """The definitions that `sql` needs, by name."""
    return {name: define() for name, define in _MACROS.items() if f"{name}(" in sql}


@functools.cache
def _upper_macro() -> str:
    """DuckDB maps one character to one, and "ß" to a capital that Python never gives."""
    points = [*range(0x80, 0x600), *range(0x1E00, 0x2000), *range(0xFB00, 0xFB18)]
    special = [character for character in map(chr, points) if len(character.upper()) > 1]
    table = f"[{', '.join(DUCKDB.text(c.upper()) for c in special)}][strpos('{''.join(special)}', c)]"
    exact = f"array_to_string(list_transform(string_split(s, ''), lambda c: coalesce({table}, upper(c))), '')"
    is_special = f"strlen(s) > length(s) AND regexp_matches(s, '[{''.join(special)}]')"
    return f"(s) AS CASE WHEN {is_special} THEN {exact} ELSE upper(s) END"


def _lower_macro() -> str:
    """A capital sigma has its own form at the end of a word, and "İ" becomes two characters."""
    skipped = r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}''.:·‘’"
    cased = r"\p{Lu}\p{Ll}\p{Lt}ªº"
    ending = f"'([{cased}][{skipped}]*)Σ([{skipped}]*(?:$|[^{cased}{skipped}]))'"
    exact = rf"replace(regexp_replace(s, {ending}, '\1ς\2', 'g'), 'İ', 'i' || chr(775))"
    return (
        f"(s) AS lower(CASE WHEN strlen(s) > length(s) AND regexp_matches(s, '[Σİ]') THEN {exact} ELSE s END)"
    )


_MACROS: dict[str, Callable[[], str]] = {"wayang_upper": _upper_macro, "wayang_lower": _lower_macro}
