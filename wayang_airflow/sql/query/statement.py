"""A query's text: checked to be one SELECT over the given tables, and with its parameters filled in."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.expressions.values import DAY_US, Mismatch, kind, literal, type_of
from wayang_airflow.plan.operators import Query
from wayang_airflow.sql.dialects.duckdb import DUCKDB
from wayang_airflow.sql.sandbox import sandbox

Node = dict[str, Any]

_GENERATORS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_STATEMENTS = (
    "SHOW_REF",
    *(f"{verb}_QUERY_NODE" for verb in ("INSERT", "UPDATE", "DELETE", "MERGE", "COPY")),
)
_CLOCK_FUNCTION = re.compile(r"now|today|ago|age|(get_)?current_\w+|transaction_timestamp|pg_\w+_time")
# These need no brackets, so they are parsed as columns.
_CLOCK_WORD = re.compile("current_(date|time|timestamp)|localtime(stamp)?", re.IGNORECASE)
_PARAMETER = re.compile(rb'\$\s*(?:([\w\x80-\xff]+)|"((?:[^"]|"")*)")')
_ONLY_SELECT = "Write one SELECT, and use a write_ method to store its result."


@dataclass(frozen=True)
class Statement:
    #: With no parameter and no closing semicolon.
    text: str
    is_ordered: bool
    #: Whether it may ask for the time, which DuckDB's plan holds as a constant.
    reads_clock: bool
    functions: frozenset[str]
    #: The table that each alias stands for, in lower case.
    aliases: tuple[tuple[str, str], ...]
    #: Whether it draws a sample of rows.
    samples: bool
    #: Whether it asks for the first of a group's rows, and gives no order for them.
    picks_any_row: bool
    #: The unqualified columns of its inner SELECTs, each with the tables in its FROM; "" stands for a join.
    inner_columns: frozenset[tuple[str, frozenset[str]]]


@dataclass(frozen=True)
class Request:
    """A query as it was asked for, with its parameters as SQL."""

    text: str
    tables: tuple[str, ...]
    values: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, op: Query) -> Request:
        return cls(
            op.text, op.tables, tuple((name, _parameter(name, v)) for name, v in op.parameters.items())
        )


@functools.lru_cache(maxsize=64)
def parse_alone(request: Request) -> Statement:
    with sandbox() as connection:
        return parse(request, connection)


@contextmanager
def located(op: Query) -> Iterator[None]:
    try:
        yield
    except Mismatch as error:
        raise PlanError(f"{error.cause} ({op.place}). {error.remedy}") from None


def nodes(tree: Any, stop_at: Collection[str] = ()) -> Iterator[Node]:
    """Every object in a JSON tree, the root first, but for those under the keys `stop_at`."""
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending.extend(value for key, value in item.items() if key not in stop_at)
        elif isinstance(item, list):
            pending.extend(item)


def parse(request: Request, connection: Any) -> Statement:
    text, tables, values = request.text, request.tables, request.values
    if len({name.lower() for name in tables}) < len(tables):
        raise Mismatch("SQL cannot tell apart tables whose names differ only by case", "Rename one.")
    if "\0" in text or re.search("[\ud800-\udfff]", text):
        raise Mismatch("The query holds a NUL or a lone surrogate", "Remove it, or pass it as a parameter.")
    root = syntax_tree(text, connection)
    parts = list(nodes(root))
    _check_sources(parts, tables)
    asked = {part["identifier"].lower() for part in parts if part.get("class") == "PARAMETER"}
    calls = [(part["function_name"].lower(), part) for part in parts if "function_name" in part]
    columns = [part["column_names"][-1] for part in parts if part.get("class") == "COLUMN_REF"]
    return Statement(
        text=_filled(text, asked, dict(values)),
        is_ordered=any(modifier["type"] == "ORDER_MODIFIER" for modifier in root.get("modifiers", ())),
        reads_clock=any(_CLOCK_FUNCTION.fullmatch(name) for name, _ in calls)
        or any(map(_CLOCK_WORD.fullmatch, columns)),
        functions=frozenset(name for name, _ in calls),
        aliases=tuple(
            ((part.get("alias") or part["table_name"]).lower(), part["table_name"].lower())
            for part in parts
            if part.get("type") == "BASE_TABLE"
        ),
        samples=any("sample" in part for part in parts),
        picks_any_row=any(
            name in ("first", "arbitrary") and not call.get("order_bys", {}).get("orders")
            for name, call in calls
        ),
        inner_columns=frozenset(
            pair for part in parts[1:] if part.get("type") == "SELECT_NODE" for pair in _bare_columns(part)
        ),
    )


def _bare_columns(select: Node) -> Iterator[tuple[str, frozenset[str]]]:
    sources = [select["from_table"], *(p for p in nodes(select["from_table"]) if "table_name" in p)]
    tables = frozenset(source.get("table_name", "").lower() for source in sources)
    for part in nodes(select, stop_at=("subquery", "cte_map")):
        if len(names := part.get("column_names", ())) == 1 and not _CLOCK_WORD.fullmatch(names[0]):
            yield names[0], tables


def syntax_tree(text: str, connection: Any) -> Node:
    options = "skip_null := true, skip_empty := true, skip_default := true"
    [(found,)] = connection.execute(f"SELECT json_serialize_sql({DUCKDB.text(text)}, {options})").fetchall()
    try:
        tree = load_json(found)
    except RecursionError:
        raise Mismatch("The query is nested too deeply", "Split it into several.") from None
    if tree["error"] and tree["error_type"] == "parser":
        at = tree.get("position")
        line = f" in line {text[: int(at)].count(chr(10)) + 1}" if at else ""
        raise Mismatch(f"The query cannot be read{line}: {tree['error_message']}", "Use DuckDB's dialect.")
    if tree["error"] and re.search(r"\bpivot\b", text, re.I):
        raise Mismatch(
            "A PIVOT's columns must be known beforehand", "List them, as in ON year IN (2024, 2025)."
        )
    if tree["error"]:
        raise Mismatch("The query is not a SELECT", _ONLY_SELECT)
    if len(statements := tree.get("statements", ())) != 1:
        raise Mismatch(f"The query has {len(statements)} statements", _ONLY_SELECT)
    return dict(statements[0]["node"])


def load_json(text: str) -> Any:
    """DuckDB has its own spellings for the numbers that JSON lacks."""

    def respell(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        return "NaN" if found[1].lower() == "nan" else "Infinity"

    if re.search(":-?(?:nan|inf)", text, re.I):
        text = re.sub(r'"(?:[^"\\]|\\.)*"|(?:-(?=nan))?(nan|inf(?:inity)?)', respell, text, flags=re.I)
    return json.loads(text)


def _check_sources(parts: list[Node], tables: tuple[str, ...]) -> None:
    own = [entry["key"] for part in parts for entry in part.get("cte_map", {}).get("map", ())]
    known = {name.lower() for name in (*tables, *own)}
    for part in parts:
        if part.get("type") in _STATEMENTS:
            raise Mismatch("The query is not only a SELECT", _ONLY_SELECT)
        if part.get("type") == "TABLE_FUNCTION":
            if (name := part["function"].get("function_name", "")).lower() not in _GENERATORS:
                raise Mismatch(
                    f"A query reads only the tables that it is given, so it cannot call {name}",
                    'Read the data with the plan, as in plan.sql("from t", t=plan.read_parquet(url)).',
                )
        elif part.get("type") == "BASE_TABLE":
            path = [part[key] for key in ("catalog_name", "schema_name", "table_name") if part.get(key)]
            if len(path) > 1 or path[0].lower() not in known:
                name = ".".join(path)
                raise Mismatch(
                    f'The query was given no table "{name}"',
                    f"{suggest(name, tables)} Each table is a keyword argument of sql.",
                )


def _filled(text: str, asked: set[str], values: Mapping[str, str]) -> str:
    """Edits only where DuckDB's own lexer found a parameter or a semicolon, so a value stays a value."""
    import duckdb

    if not asked and ";" not in text:
        return text
    raw, edits = text.encode(), {}
    by_name = {str(name).lower(): value for name, value in values.items()}
    for at, token in duckdb.tokenize(text):
        if raw[at : at + 1] == b";":
            edits[at] = at + 1, b" "
        elif token.name != "string_const" and (written := _PARAMETER.match(raw, at)):
            name = (written[1] or written[2].replace(b'""', b'"')).decode()
            if (value := values.get(name, by_name.get(name.lower()))) is None:
                raise Mismatch(f"The parameter ${name} has no value", f'Pass parameters={{"{name}": value}}.')
            edits[at] = written.end(), f" {value} ".encode()
            asked.discard(name.lower())
    if asked:
        raise Mismatch("The query has a parameter with no name", 'Write $name, and pass {"name": value}.')
    for start, (end, new) in sorted(edits.items(), reverse=True):
        raw = raw[:start] + new + raw[end:]
    return raw.decode()


def _parameter(name: str, value: Any) -> str:
    try:
        return _value(value)
    except Mismatch as error:
        raise Mismatch(f"The parameter ${name} has no form in SQL. {error.cause}", error.remedy) from None


def _value(value: Any) -> str:
    """Text and whole numbers have no type yet, so they suit whatever they are compared with."""
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(map(_value, value))}]"
    lit = literal(value)
    if lit.value is None or kind(lit) == "integer":
        return "(NULL)" if lit.value is None else f"({lit.value})"
    sql = DUCKDB.literal(lit.value, type_of(lit))
    return f"({as_interval(sql) if kind(lit) == 'duration' else sql})"


def as_interval(microseconds: str) -> str:
    """In days and a rest, as the difference of two timestamps is."""
    days = f"to_days(CAST({microseconds} // {DAY_US} AS INTEGER))"
    return f"{days} + to_microseconds({microseconds} % {DAY_US})"
