"""`Column.str`: methods for text, named as in Polars. Positions and lengths count code points."""

from __future__ import annotations

import datetime
import functools
import operator
from collections.abc import Iterable
from typing import Any

from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.expressions.columns.column import Column, call, lit
from wayang_airflow.expressions.nodes import Lit


@explains_misuse
class TextMethods:
    def __init__(self, column: Column) -> None:
        self._text = column

    def len_chars(self) -> Column:
        """The number of code points: `col("s").str.len_chars()`."""
        return call("len_chars", self._text)

    def len_bytes(self) -> Column:
        """The number of bytes in UTF-8: `col("s").str.len_bytes()`."""
        return call("len_bytes", self._text)

    def to_uppercase(self) -> Column:
        """As Python's `upper`: `col("s").str.to_uppercase()`."""
        return call("upper", self._text)

    def to_lowercase(self) -> Column:
        """As Python's `lower`: `col("s").str.to_lowercase()`."""
        return call("lower", self._text)

    def to_titlecase(self) -> Column:
        """As Python's `title`, and always computed in Python: `col("s").str.to_titlecase()`."""
        return call("title", self._text)

    def reverse(self) -> Column:
        """As Python's `s[::-1]`: `col("s").str.reverse()`."""
        return call("reverse", self._text)

    def strip_chars(self, characters: str | None = None) -> Column:
        """As Python's `strip`: `col("s").str.strip_chars()`."""
        return call("strip", self._text, characters)

    def strip_chars_start(self, characters: str | None = None) -> Column:
        """As Python's `lstrip`: `col("s").str.strip_chars_start("0")`."""
        return call("lstrip", self._text, characters)

    def strip_chars_end(self, characters: str | None = None) -> Column:
        """As Python's `rstrip`: `col("s").str.strip_chars_end(".")`."""
        return call("rstrip", self._text, characters)

    def strip_prefix(self, prefix: Any) -> Column:
        """Remove a prefix where it is there: `col("s").str.strip_prefix("id-")`."""
        rest = call("substring", self._text, call("len_chars", prefix), self.len_chars())
        return call("case", self.starts_with(prefix), rest, self._text)

    def strip_suffix(self, suffix: Any) -> Column:
        """Remove a suffix where it is there: `col("s").str.strip_suffix(".csv")`."""
        rest = call("substring", self._text, 0, self.len_chars() - call("len_chars", suffix))
        return call("case", self.ends_with(suffix), rest, self._text)

    def starts_with(self, prefix: Any) -> Column:
        """`col("s").str.starts_with("A")`."""
        return call("starts_with", self._text, prefix)

    def ends_with(self, suffix: Any) -> Column:
        """`col("s").str.ends_with(".csv")`."""
        return call("ends_with", self._text, suffix)

    def contains(self, pattern: Any, *, literal: bool = False) -> Column:
        """Whether a regular expression, or with `literal` the text, occurs: `col("s").str.contains("a+")`."""
        return call("contains" if literal else "regex_contains", self._text, pattern)

    def contains_any(self, patterns: Iterable[str]) -> Column:
        """Whether any of these texts occurs: `col("s").str.contains_any(["red", "blue"])`."""
        texts = [patterns] if isinstance(patterns, str) else patterns
        tests = [self.contains(text, literal=True) for text in texts]
        return functools.reduce(operator.or_, tests) if tests else lit(False)

    def count_matches(self, pattern: str, *, literal: bool = False) -> Column:
        """How often it occurs, without overlaps: `col("s").str.count_matches("[0-9]")`."""
        return call("regex_count", self._text, call("escaped", pattern) if literal else pattern)

    def find(self, pattern: str, *, literal: bool = False) -> Column:
        """Where the first match starts, from 0, or NULL: `col("s").str.find("@")`."""
        return call("regex_find", self._text, call("escaped", pattern) if literal else pattern)

    def extract(self, pattern: str, group_index: int = 1) -> Column:
        """A group of the first match, or NULL: `col("s").str.extract("id=([0-9]+)")`."""
        return call("regex_extract", self._text, pattern, group_index)

    def replace(self, pattern: str, value: str, *, literal: bool = False) -> Column:
        """Replace the first match; `$1` is its first group: `col("s").str.replace("a+", "b")`."""
        if literal:
            return call("regex_replace", self._text, call("escaped", pattern), call("verbatim", value))
        return call("regex_replace", self._text, pattern, value)

    def replace_all(self, pattern: Any, value: Any, *, literal: bool = False) -> Column:
        """Replace every match: `col("s").str.replace_all(".", "", literal=True)`."""
        return call("replace_all" if literal else "regex_replace_all", self._text, pattern, value)

    def slice(self, offset: int, length: int | None = None) -> Column:
        """From `offset`, which counts from the end when negative: `col("s").str.slice(0, 2)`."""
        return call("slice", self._text, offset, length)

    def head(self, n: int) -> Column:
        """As Python's `s[:n]`: `col("s").str.head(3)`."""
        return call("head", self._text, n)

    def tail(self, n: int) -> Column:
        """The last `n`; when negative, all but the first `-n`: `col("s").str.tail(3)`."""
        return call("tail", self._text, n)

    def split(self, by: str) -> Column:
        """A list of the parts between literal separators: `col("s").str.split(",")`."""
        return call("split", self._text, by)

    def pad_start(self, length: int, fill_char: str = " ") -> Column:
        """As Python's `rjust`: `col("s").str.pad_start(5, "0")`."""
        return call("pad_start", self._text, length, fill_char)

    def pad_end(self, length: int, fill_char: str = " ") -> Column:
        """As Python's `ljust`: `col("s").str.pad_end(5)`."""
        return call("pad_end", self._text, length, fill_char)

    def zfill(self, length: int) -> Column:
        """As Python's `zfill`, which keeps a sign in front: `col("zip").str.zfill(5)`."""
        return call("zfill", self._text, length)

    def to_integer(self, *, strict: bool = True) -> Column:
        """The same as `cast(int)`: `col("s").str.to_integer()`."""
        return self._text.cast(int, strict)

    def to_date(self, format: str | None = None, *, strict: bool = True) -> Column:
        """Read dates, ISO by default: `col("s").str.to_date("%d/%m/%Y")`."""
        return self.strptime(datetime.date, format, strict=strict)

    def to_datetime(
        self, format: str | None = None, *, time_zone: str | None = None, strict: bool = True
    ) -> Column:
        """Read timestamps, ISO by default: `col("s").str.to_datetime("%d/%m/%Y %H:%M")`.

        `time_zone` is the zone of the result, and of texts whose format has no `%z`.
        """
        moment = self.strptime(datetime.datetime, format, strict=strict)
        return moment if time_zone is None else call("parsed_in_zone", moment, self._text, time_zone)

    def strptime(self, dtype: Any, format: str | None = None, *, strict: bool = True) -> Column:
        """Read dates or timestamps: `col("s").str.strptime(datetime.date, "%Y%m%d")`."""
        if format is None:
            return self._text.cast(dtype, strict)
        return call("strptime", self._text, Lit(dtype), format, strict)
