"""A property, and the parsers of its values."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from wayang_airflow.core.errors import ConfigurationError

T = TypeVar("T")

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?(b?)", re.IGNORECASE)


class PropertyValues(Protocol):
    def get_property(self, key: str, default: Any = None) -> Any: ...


@dataclass(frozen=True)
class Property(Generic[T]):
    """A known key. `parse` raises ValueError with what it expected."""

    key: str
    parse: Callable[[Any], T]
    default: T
    meaning: str

    def read(self, settings: PropertyValues) -> T:
        value = settings.get_property(self.key)
        if value is None or value == "":
            return self.default
        try:
            return self.parse(value)
        except ValueError as error:
            raise ConfigurationError(f"{self.key} must be {error}, not {value!r}.") from None


def text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError("true or false")


def one_of(choices: tuple[str, ...]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return word

    return parse


def positive_integer(value: Any) -> int:
    digits = str(value).strip().replace("_", "")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 19 and int(digits) > 0):
        raise ValueError("a whole number above 0")
    return int(digits)


def byte_size(value: Any) -> int:
    """`2GB` is decimal; `2GiB` and Spark's `2g` are binary."""
    match = _SIZE.fullmatch(str(value).strip())
    if match is None or len(match[1]) > 18 or float(match[1]) == 0:
        raise ValueError('a size such as "512MB" or "2GiB"')
    number, prefix, binary, byte = match.groups()
    base = 1000 if byte and not binary else 1024
    return int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))


def names(value: Any) -> tuple[str, ...]:
    """Comma-separated text, or a list."""
    parts = value if isinstance(value, list | tuple | set | frozenset) else str(value).split(",")
    return tuple(dict.fromkeys(name for part in parts if (name := str(part).strip().lower())))
