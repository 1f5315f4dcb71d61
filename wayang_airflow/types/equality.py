"""What `==` looks at in elements that have fields."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from wayang_airflow.types.elements import Composite, ElementType


def is_generated(method: Any) -> bool:
    """The methods that `dataclass` and `namedtuple` write come from no file."""
    code = getattr(method, "__code__", None)
    return code is not None and code.co_filename == "<string>"


@functools.lru_cache(maxsize=256)
def compared_fields(cls: type) -> tuple[str, ...] | None:
    """None unless it is a dataclass with a generated `__eq__`. An inherited one knows only its own class."""
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    if not (dataclasses.is_dataclass(owner) and is_generated(owner.__eq__)):
        return None
    return tuple(field.name for field in dataclasses.fields(owner) if field.compare)


def compares_by_leaves(type: ElementType) -> bool:
    """Whether two elements are equal just when their columns are."""
    if not isinstance(type, Composite):
        return True
    is_standard = not dataclasses.is_dataclass(type.cls) or compared_fields(type.cls) == type.names
    return is_standard and all(map(compares_by_leaves, type.items))
