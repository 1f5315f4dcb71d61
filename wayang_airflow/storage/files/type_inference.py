"""The type of a column of text, found from every value in it. A guess never changes a value."""

from __future__ import annotations

import datetime
import decimal
import math
import re
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files import values
from wayang_airflow.storage.files.arrays import integer, integers, joined_bytes, one_value, text, texts
from wayang_airflow.storage.files.values import PLAIN, Spelling

# No plus sign and no leading zero: +4712345 and 00501 are labels.
_WHOLE = r"(?:0|-?[1-9]\d*)"
_MANTISSA = r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)"
_NOT_FINITE = r"-?(?:nan|NaN|inf|Inf|Infinity)"
_NUMBER = rf"(?:{_MANTISSA}(?:[eE][-+]?\d+)?|{_NOT_FINITE})"
_DATE = r"(?:[1-9]\d{3}|\d[1-9]\d\d|\d\d[1-9]\d|\d{3}[1-9])-\d\d-\d\d"
_MOMENT = rf"{_DATE}[T ]\d\d:\d\d(?::\d\d(?:\.\d{{1,9}})?)?"
KINDS = {
    "boolean": r"(?i:true|false)",
    "date": _DATE,
    "timestamp": _MOMENT,
    "instant": rf"{_MOMENT}(?:Z| ?UTC| ?[-+]\d\d(?::?\d\d)?)",
}
#: A float keeps any number of so many digits.
SURE_DIGITS = 15
_DECIMAL_DIGITS = (18, 38)


@dataclass
class Guess:
    """What the values so far have in common."""

    spelling: Spelling = PLAIN
    #: None before the first value; then "number", "text" or one of `KINDS`.
    kind: str | None = None
    #: Facts that some value has shown, such as "fraction".
    seen: set[str] = field(default_factory=set)
    whole_digits: int = 0
    scale: int = 0
    #: Whether the column is declared as Decimal, so that +2, 007 and 1e3 can only be numbers.
    is_decimal: bool = False

    def copy(self) -> Guess:
        return replace(self, seen=set(self.seen))

    def add(self, strings: pa.Array) -> None:
        """`strings` are trimmed, and none is NULL."""
        if self.kind == "text" or not len(strings):
            return
        numbers = values.plain_numbers(strings, self.spelling)
        if self.is_decimal:
            self.kind = self._numbers(_written_out(numbers)) or "text"
            return
        kind = self._moment_by_format(strings) or (self.kind in (None, "number") and self._numbers(numbers))
        kind = kind or self._other(strings)
        self.kind = kind if self.kind in (None, kind) else "text"

    @property
    def type(self) -> pa.DataType:
        if self.kind == "number":
            return self._number_type()
        if self.kind in ("timestamp", "instant"):
            if {"nanoseconds", "far"} <= self.seen:
                return pa.string()
            unit = "ns" if "nanoseconds" in self.seen else "us"
            return pa.timestamp(unit, "UTC" if self.kind == "instant" else None)
        return {None: pa.null(), "boolean": pa.bool_(), "date": pa.date32()}.get(self.kind, pa.string())

    @property
    def decimal_type(self) -> pa.DataType | None:
        """The decimal that holds every value, if one does."""
        if self.kind not in (None, "number") or self.seen & {"exponent", "not finite"}:
            return None
        digits = next((most for most in _DECIMAL_DIGITS if self.whole_digits + self.scale <= most), None)
        return pa.decimal128(digits, self.scale) if digits else None

    def _number_type(self) -> pa.DataType:
        if not self.seen & {"fraction", "exponent", "not finite"}:
            return (self.decimal_type or pa.string()) if "huge" in self.seen else pa.int64()
        if not self.seen & {"fraction", "not finite"}:  # 12E3 alone is as likely a code
            return pa.string()
        return (self.decimal_type or pa.string()) if "inexact" in self.seen else pa.float64()

    def _numbers(self, numbers: pa.Array) -> str | None:
        lines = _Lines(numbers)
        lengths = pc.binary_length(numbers)
        if lines.all(_WHOLE):
            longest = whole_digits = pc.max(lengths).as_py()
            if longest > _DECIMAL_DIGITS[0]:
                whole_digits = pc.max(pc.binary_length(pc.ascii_ltrim(numbers, "-"))).as_py()
                if values.try_parse(numbers, pa.int64()) is None:
                    self.seen.add("huge")
        elif lines.all(_NUMBER):
            longest, whole_digits = pc.max(lengths).as_py(), self._measure(numbers, lines)
        else:
            return None
        self.whole_digits = max(self.whole_digits, whole_digits)
        if "inexact" not in self.seen and (longest > SURE_DIGITS or "exponent" in self.seen):
            doubtful = pc.greater(lengths, integer(SURE_DIGITS))
            if "exponent" in self.seen:
                doubtful = pc.or_(doubtful, pc.match_substring_regex(numbers, r"[eE][-+]?\d{3}"))
            if not floats_hold(numbers.filter(doubtful)):
                self.seen.add("inexact")
        return "number"

    def _measure(self, numbers: pa.Array, lines: _Lines) -> int:
        """Notes what these numbers, not all whole, are like. Returns the most digits before a point."""
        signs = {
            "fraction": (b".", b"e-", b"E-", b"e+", b"E+", b"-0\n"),
            "exponent": (b"e", b"E"),
            "not finite": (b"n", b"N"),
        }
        self.seen.update(
            fact
            for fact, marks in signs.items()
            if fact not in self.seen and any(mark in lines.data for mark in marks)
        )
        unsigned = pc.ascii_ltrim(numbers, "-")
        lengths, points = pc.binary_length(unsigned), pc.find_substring(unsigned, ".")
        whole = pc.if_else(pc.less(points, integer(0)), lengths, points)
        self.scale = max(self.scale, pc.max(pc.subtract(lengths, whole)).as_py() - 1)
        return pc.max(whole).as_py()

    def _moment_by_format(self, strings: pa.Array) -> str | None:
        zoned = "%z" in (self.spelling.timestamp_format or "")
        forms = [
            (self.spelling.date_format, "date", pa.date32()),
            (
                self.spelling.timestamp_format,
                "instant" if zoned else "timestamp",
                pa.timestamp("us", "UTC" if zoned else None),
            ),
        ]
        for form, kind, arrow in forms:
            is_possible = form and self.kind in (None, kind) and not _are_shorter_numbers(strings, form)
            if is_possible and values.try_parse(strings, arrow, self.spelling) is not None:
                return kind
        return None

    def _other(self, strings: pa.Array) -> str:
        lines = _Lines(strings)
        kind = next((k for k in KINDS if self.kind in (None, k) and lines.all(KINDS[k])), "text")
        if kind == "date" and values.try_parse(strings, pa.date32(), self.spelling) is None:
            return "text"
        if kind in ("timestamp", "instant"):
            zone = "UTC" if kind == "instant" else None
            fine = lines.any(r"\.\d{6}0*[1-9]")
            if values.try_parse(strings, pa.timestamp("ns", zone), self.spelling) is None:
                if fine or values.try_parse(strings, pa.timestamp("us", zone), self.spelling) is None:
                    return "text"
                self.seen.add("far")
            if fine:
                self.seen.add("nanoseconds")
        return kind


def _written_out(numbers: pa.Array) -> pa.Array:
    """With no plus sign, leading zero or exponent."""
    if _Lines(numbers).all(_MANTISSA):
        return numbers
    numbers = pc.replace_substring_regex(pc.ascii_trim_whitespace(numbers), r"^\+([\d.])", r"\1")
    numbers = pc.replace_substring_regex(numbers, r"^(-?)0+(\d)", r"\1\2")
    if not _Lines(numbers).any("[eE]"):
        return numbers
    has_exponent = re.compile(rf"{_MANTISSA}[eE][-+]?\d{{1,3}}").fullmatch
    return texts([f"{decimal.Decimal(n):f}" if has_exponent(n) else n for n in numbers.to_pylist()])


def _are_shorter_numbers(strings: pa.Array, form: str) -> bool:
    """strptime would take the number 202411 for a date in the format %Y%m%d."""
    example = datetime.datetime(2000, 11, 11, 11, 11, 11).strftime(form)
    return example.isdecimal() and pc.min(pc.binary_length(strings)).as_py() < len(example)


def floats_hold(numbers: pa.Array) -> bool:
    """Whether each number comes back from a float, when that is printed with as many digits."""
    try:
        printed = numbers.cast(pa.float64()).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return all(map(_float_holds, numbers.filter(pc.not_equal(printed, numbers)).to_pylist()))


def _float_holds(number: str) -> bool:
    value = float(number)
    if repr(value) == number or "n" in number.lower():
        return True
    digits = number.lower().partition("e")[0].replace(".", "").lstrip("-0")
    if not digits or not value or math.isinf(value):
        return not digits
    exact = decimal.Decimal(number)
    if number.lstrip("-").isdecimal():
        return exact == value
    return exact in (decimal.Decimal(repr(value)), decimal.Decimal(f"{value:.{len(digits) - 1}e}"))


class _Lines:
    """Values as lines of one text, which a pattern passes over many times faster than value by value."""

    def __init__(self, strings: pa.Array) -> None:
        every = pa.LargeListArray.from_arrays(integers([0, len(strings)]), strings)
        self.data = joined_bytes(pc.binary_join(every, text("\n"))).to_pybytes() + b"\n"
        self._is_one_a_line = self.data.count(b"\n") == len(strings)
        self._text = one_value(self.data, pa.binary())

    def all(self, pattern: str) -> bool:
        return self._is_one_a_line and self.any(rf"\A(?:{pattern}\n)*\z")

    def any(self, pattern: str) -> bool:
        return pc.match_substring_regex(self._text, pattern)[0].as_py()
