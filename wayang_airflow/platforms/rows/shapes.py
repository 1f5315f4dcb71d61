"""Describes an element without its values, which may be secret: errors reach logs, XCom and explanations."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Any

from wayang_airflow.types.codec import field_names

_FIELDS_SHOWN = 12
_DEEPEST = 2
_MOST_KEYS = 1000
# Near enough for a slip of the pen, or of case.
_NEAR = 0.8


def shape_of(element: Any, known: Collection[str], depth: int = 0) -> str:
    """`Record(id: int, city: None)`. It calls no code of a plain object.

    A dict's keys may be data, so it names only those that are `known` from the code, or nearly so.
    """
    if element is None or element is ...:
        return "None" if element is None else "..."
    kind = type(element).__name__
    if depth > _DEEPEST:
        return kind
    names = field_names(element)
    if names:
        fields = list(zip(names, _values(element, names)))
        if isinstance(element, dict):
            fields = [field for field in fields[:_MOST_KEYS] if get_close_matches(field[0], known, 1, _NEAR)]
        labelled = [(f"{name}: ", value) for name, value in fields]
        if labelled:
            return f"{kind}({_items(labelled, len(names), known, depth, is_row=names[0] == 'field0')})"
    if isinstance(element, tuple):
        return (
            f"{kind}({_items([('', value) for value in element], len(element), known, depth, is_row=True)})"
        )
    if isinstance(element, list) and any(item is None for item in element):
        return f"{kind} of length {len(element)}, with None in it"
    if type(element) in (list, dict, set) and (not depth or not element):
        return f"{kind} of length {len(element)}"
    return f"empty {kind}" if type(element) in (str, bytes) and not element else kind


def _values(element: Any, names: Sequence[str]) -> list[Any]:
    if isinstance(element, tuple | dict):
        return list(element.values() if isinstance(element, dict) else element)
    return [getattr(element, name, None) for name in names]  # a dataclass may leave a field unset


def _items(
    fields: Sequence[tuple[str, Any]], count: int, known: Collection[str], depth: int, is_row: bool
) -> str:
    """Of a wide element, those that are None come before the cut. A dict in a named field is a value."""
    chosen = sorted(sorted(range(len(fields)), key=lambda at: fields[at][1] is not None)[:_FIELDS_SHOWN])
    shown = [
        label + shape_of(value, known, depth + 1 if is_row or not isinstance(value, dict) else _DEEPEST + 1)
        for label, value in (fields[at] for at in chosen)
    ]
    if more := count - len(chosen):
        shown.append(f"and {more} more")
    return ", ".join(shown)
