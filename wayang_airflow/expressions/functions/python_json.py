"""JSON as translated functions read it. A path is a literal in JSONPath, and a value is JSON text."""

from __future__ import annotations

from wayang_airflow.expressions.functions.entry import Function

FUNCTIONS = [
    # (text, list of paths): the value at each, or NULL where there is none. NULL for a text that is not JSON.
    Function("json_values"),
    # (text, path of an object, key): whether the object has the key more than once.
    Function("json_repeats"),
    # The items of a list, and the text that a string stands for.
    Function("json_items"),
    Function("json_text"),
]
