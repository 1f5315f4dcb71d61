"""JSON as translated functions read it."""

from __future__ import annotations

from wayang_airflow.expressions.functions.entry import Function

FUNCTIONS = [
    # (text, pattern in RE2's syntax): whether the whole text matches.
    Function("json_fits"),
    # (text, structure as DuckDB's from_json takes it): a struct, or NULL for a text that is not JSON.
    Function("json_parsed"),
    # The text that a string in JSON stands for.
    Function("json_text"),
]
