"""`Column.str`: methods for text, named as in Polars. Positions and lengths count code points."""

from __future__ import annotations

import datetime
import functools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import explains_misuse
from wayang_airflow.expressions.nodes import Lit

if TYPE_CHECKING:
    from wayang_airflow.expressions.columns.column import Column


@explains_misuse
class TextMethods:
    def __init__(self, column: Column) -> None:
        self._text, self._call = column, column._call

    def len_chars(self) -> Column:
        """The number of code points: `col("s").str.len_chars()`."""
        return self._call("len_chars", self._text)

    def len_bytes(self) -> Column:
        """The number of bytes in UTF-8: `col("s").str.len_bytes()`."""
        return self._call("len_bytes", self._text)

    def to_uppercase(self) -> Column:
        """As Python's `upper`: `col("s").str.to_uppercase()`."""
        return self._call("upper", self._text)

    def to_lowercase(self) -> Column:
        """As Python's `lower`: `col("s").str.to_lowercase()`."""
        return self._call("lower", self._text)

    def to_titlecase(self) -> Column:
        """As Python's `title`, and always computed in Python: `col("s").str.to_titlecase()`."""
        return self._call("title", self._text)

    def reverse(self) -> Column:
        """As Python's `s[::-1]`: `col("s").str.reverse()`."""
        return self._call("reverse", self._text)

    def strip_chars(self, characters: str | None = None) -> Column:
        """As Python's `strip`: `col("s").str.strip_chars()`."""
        return self._call("strip", self._text, characters)

    def strip_chars_start(self, characters: str | None = None) -> Column:
        """As Python's `lstrip`: `col("s").str.strip_chars_start("0")`."""
        return self._call("lstrip", self._text, characters)

    def strip_chars_end(self, characters: str | None = None) -> Column:
        """As Python's `rstrip`: `col("s").str.strip_chars_end(".")`."""
        return self._call("rstrip", self._text, characters)

    def strip_prefix(self, prefix: Any) -> Column:
        """Remove a prefix where it is there: `col("s").str.strip_prefix("id-")`."""
        rest = self._call("substring", self._text, self._call("len_chars", prefix), self.len_chars())
        return self._call("case", self.starts_with(prefix), rest, self._text)

    def strip_suffix(self, suffix: Any) -> Column:
        """Remove a suffix where it is there: `col("s").str.strip_suffix(".csv")`."""
        rest = self._call("substring", self._text, 0, self.len_chars() - self._call("len_chars", suffix))
        return self._call("case", self.ends_with(suffix), rest, self._text)

    def starts_with(self, prefix: Any) -> Column:
        """`col("s").str.starts_with("A")`."""
        return self._call("starts_with", self._text, prefix)

    def ends_with(self, suffix: Any) -> Column:
        """`col("s").str.ends_with(".csv")`."""
        return self._call("ends_with", self._text, suffix)

    def contains(self, pattern: Any, *, literal: bool = False) -> Column:
        """Whether a regular expression, or with `literal` the text, occurs: `col("s").str.contains("a+")`."""
        return self._call("contains" if literal else "regex_contains", self._text, pattern)

    def contains_any(self, patterns: Iterable[str]) -> Column:
        """Whether any of these texts occurs: `col("s").str.contains_any(["red", "blue"])`."""
        texts = [patterns] if isinstance(patterns, str) else patterns
        tests = [self.contains(text, literal=True) for text in texts]
        return functools.reduce(operator.or_, tests) if tests else self._text.is_in([])

    def count_matches(self, pattern: str, *, literal: bool = False) -> Column:
        """How often it occurs, without overlaps: `col("s").str.count_matches("[0-9]")`."""
        return self._call("count_matches" if literal else "regex_count", self._text, pattern)

    def find(self, pattern: str, *, literal: bool = False) -> Column:
        """Where the first match starts, from 0, or NULL: `col("s").str.find("@")`."""
        return self._call("find" if literal else "regex_find", self._text, pattern)

    def extract(self, pattern: str, group_index: int = 1) -> Column:
        """A group of the first match, or NULL: `col("s").str.extract("id=([0-9]+)")`."""
        return self._call("regex_extract", self._text, pattern, group_index)

    def replace(self, pattern: str, value: str, *, literal: bool = False) -> Column:
        """Replace the first match; `$1` is its first group: `col("s").str.replace("a+", "b")`."""
        if literal:
            return self._call(
                "regex_replace", self._text, self._call("escaped", pattern), self._call("verbatim", value)
            )
        return self._call("regex_replace", self._text, pattern, value)

    def replace_all(self, pattern: Any, value: Any, *, literal: bool = False) -> Column:
        """Replace every match: `col("s").str.replace_all(".", "", literal=True)`."""
        return self._call("replace_all" if literal else "regex_replace_all", self._text, pattern, value)

    def slice(self, offset: int, length: int | None = None) -> Column:
        """From `offset`, which counts from the end when negative: `col("s").str.slice(0, 2)`."""
        return self._call("slice", self._text, offset, length)

    def head(self, n: int) -> Column:
        """As Python's `s[:n]`: `col("s").str.head(3)`."""
        return self._call("head", self._text, n)

    def tail(self, n: int) -> Column:
        """The last `n`; when negative, all but the first `-n`: `col("s").str.tail(3)`."""
        return self._call("tail", self._text, n)

    def split(self, by: str) -> Column:
        """A list of the parts between literal separators: `col("s").str.split(",")`."""
        return self._call("split", self._text, by)

    def pad_start(self, length: int, fill_char: str = " ") -> Column:
        """As Python's `rjust`: `col("s").str.pad_start(5, "0")`."""
        return self._call("pad_start", self._text, length, fill_char)

    def pad_end(self, length: int, fill_char: str = " ") -> Column:
        """As Python's `ljust`: `col("s").str.pad_end(5)`."""
        return self._call("pad_end", self._text, length, fill_char)

    def zfill(self, length: int) -> Column:
        """As Python's `zfill`, which keeps a sign in front: `col("zip").str.zfill(5)`."""
        return self._call("zfill", self._text, length)

    def url_encode(self) -> Column:
        """As Python's `urllib.parse.quote(s, safe="")`: `col("s").str.url_encode()`."""
        return self._call("url_encode", self._text)

    def md5(self) -> Column:
        """The digest of its UTF-8, as 32 hexadecimal digits: `col("s").str.md5()`."""
        return self._call("md5", self._text)

    def sha256(self) -> Column:
        """The digest of its UTF-8, as 64 hexadecimal digits: `col("s").str.sha256()`."""
        return self._call("sha256", self._text)

    def json_path_match(self, json_path: str) -> Column:
        """One value as text; NULL if there is none, or no JSON: `col("s").str.json_path_match("$.a")`."""
        return self._call("json_path_match", self._text, json_path)

    def json_decode(self, dtype: Any, *, strict: bool = True) -> Column:
        """Read JSON as a value of this type: `col("s").str.json_decode(list[int])`.

        A missing key gives NULL. What is no JSON or does not fit is an error, or NULL with `strict=False`.
        """
        return self._call("json_decode", self._text, Lit(dtype), strict)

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
        return moment if time_zone is None else self._call("parsed_in_zone", moment, self._text, time_zone)

    def strptime(self, dtype: Any, format: str | None = None, *, strict: bool = True) -> Column:
        """Read dates or timestamps: `col("s").str.strptime(datetime.date, "%Y%m%d")`."""
        if format is None:
            return self._text.cast(dtype, strict)
        return self._call("strptime", self._text, Lit(dtype), format, strict)
