"""Describes an element without its values, which may be secret: errors reach logs, XCom and explanations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wayang_airflow.types.codec import field_names

_FIELDS_SHOWN = 12
_DEEPEST = 2


def shape_of(element: Any, depth: int = 0) -> str:
    """`Record(id: int, city: None)`. It calls no code of a plain object."""
    if element is None or element is ...:
        return "None" if element is None else "..."
    kind = type(element).__name__
    if depth > _DEEPEST:
        return kind
    names = field_names(element)
    # The keys of a dict are data too, unless they look like the names of fields.
    if names and not (isinstance(element, dict) and not all(map(str.isidentifier, names))):
        labels = [f"{name}: " for name in names]
        return f"{kind}({_items(labels, _values(element, names), depth, is_row=names[0] == 'field0')})"
    if isinstance(element, tuple):
        return f"{kind}({_items([''] * len(element), element, depth, is_row=True)})"
    if isinstance(element, list) and any(item is None for item in element):
        return f"{kind} of length {len(element)}, with None in it"
    if type(element) in (list, dict, set) and (not depth or not element):
        return f"{kind} of length {len(element)}"
    return f"empty {kind}" if type(element) in (str, bytes) and not element else kind


def _values(element: Any, names: Sequence[str]) -> list[Any]:
    if isinstance(element, tuple | dict):
        return list(element.values() if isinstance(element, dict) else element)
    return [getattr(element, name, None) for name in names]  # a dataclass may leave a field unset


def _items(labels: Sequence[str], values: Sequence[Any], depth: int, is_row: bool) -> str:
    """Of a wide element, those that are None come before the cut. A dict in a named field is a value."""
    chosen = sorted(sorted(range(len(values)), key=lambda at: values[at] is not None)[:_FIELDS_SHOWN])
    shown = [
        labels[at]
        + shape_of(values[at], depth + 1 if is_row or not isinstance(values[at], dict) else _DEEPEST + 1)
        for at in chosen
    ]
    more = len(values) - len(chosen)
    return ", ".join(shown + [f"and {more} more"] * bool(more))
