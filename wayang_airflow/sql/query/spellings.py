"""SQL for the few functions that only queries need. All are named `sql_...`."""

from __future__ import annotations

import copy
import functools

from wayang_airflow.expressions.values import STRING, type_of
from wayang_airflow.sql import functions
from wayang_airflow.sql.dialect import Dialect, Rule, Site


def _ours(function: str) -> Rule:
    """As the dialect writes one of our own inner functions, with DuckDB's answer for a zero divisor."""

    def plain(site: Site) -> str:
        operands = [(sql, site.arg_type(index)) for index, sql in enumerate(site.args)]
        return site.apply(function, type_of(site.call), *operands)

    return functions.dividing(plain)


@functools.cache
def _one_letter_capitals() -> tuple[str, str]:
    """DuckDB's capital is always one letter. These are the letters whose full capital is longer."""
    points = [*range(0x80, 0x600), *range(0x1E00, 0x2000), *range(0xFB00, 0xFB18)]
    special = [letter for letter in map(chr, points) if len(letter.upper()) > 1]
    capitals = ("ẞ" if c == "ß" else c.title() if len(c.title()) == 1 else c for c in special)
    return "".join(special), "".join(capitals)


def _upper(site: Site) -> str:
    """Those letters wait in a private plane, while the engine changes the others."""
    special, capitals = _one_letter_capitals()
    parked = "".join(chr(0x10FF00 + index) for index in range(len(special)))
    special, capitals, parked = map(site.dialect.text, (special, capitals, parked))
    others = site.apply("upper", STRING, (f"translate({site.args[0]}, {special}, {parked})", STRING))
    plain = site.apply("upper", STRING, (site.args[0], STRING))
    return (
        site.fill("CASE WHEN octet_length({0}) = length({0}) ")
        + f"THEN {plain} ELSE translate({others}, {parked}, {capitals}) END"
    )


def _lower(site: Site) -> str:
    return site.apply("lower", STRING, (f"translate({site.args[0]}, 'İΣ', 'iσ')", STRING))


_SHARED: dict[str, Rule] = {
    "sql_divide": "({0} / {1})",
    "sql_has_minus": lambda site: f"(CAST({site.args[0]} AS {site.dialect.type_name(STRING)}) LIKE '-%')",
    "sql_quotient": _ours("quotient"),
    "sql_remainder": _ours("remainder"),
    "sql_upper": _upper,
    "sql_lower": _lower,
    "sql_md5": "md5({0})",
    "sql_position": "CAST(position({1} IN {0}) AS BIGINT)",
    "sql_error": lambda site: site.dialect.fail(site.args[0], site.type),
}
_OWN: dict[str, dict[str, Rule]] = {
    "Spark": {"sql_round_half_even": "rint({0})"},
    "PostgreSQL": {"sql_round_half_even": "round({0})"},
}


def extended(dialect: Dialect) -> Dialect:
    """The dialect with these functions too."""
    wider = copy.copy(dialect)
    vars(wider)["functions"] = {**dialect.functions, **_SHARED, **_OWN.get(dialect.name, {})}
    return wider
