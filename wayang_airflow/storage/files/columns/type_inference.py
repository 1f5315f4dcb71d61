"""The type of a column of text, found from every value in it. A guess never changes a value."""

from __future__ import annotations

import datetime
import decimal
import enum
import math
import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import (
    codes_and_offsets,
    integer,
    integers,
    joined_bytes,
    one_value,
    text,
    texts,
)
from wayang_airflow.storage.files.columns.values import PLAIN, Spelling

# No plus sign and no leading zero: +4712345 and 00501 are labels.
_WHOLE = r"(?:0|-?[1-9]\d*)"
_MANTISSA = r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)"
_NOT_FINITE = r"-?(?:nan|NaN|inf|Inf|Infinity)"
_NUMBER = rf"(?:{_MANTISSA}(?:[eE][-+]?\d+)?|{_NOT_FINITE})"
# A grouped number that is no list of ids, as 101,102,103 may be: -101,102 or 7,102 or 101,002 or 101'102.
_NO_LIST = r"^(?:-\d+|\d\d?)[, ]|[, ]0|\d[^\d, ]\d{3}"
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
_MINUS, _POINT, _ZERO, _NINE = b"-.09"
_FIRST_DAY = (datetime.date.min - datetime.date(1970, 1, 1)).days
# How far from 1970 nanoseconds reach, in microseconds.
_NEAR = 2**63 // 1000


class Trait(enum.Flag):
    """What at least one value has shown."""

    NONE = 0
    FRACTION = enum.auto()
    EXPONENT = enum.auto()
    NOT_FINITE = enum.auto()
    #: It is beyond a 64-bit integer.
    HUGE = enum.auto()
    #: A float would change it.
    INEXACT = enum.auto()
    #: It has signs between thousands.
    GROUPED = enum.auto()
    #: It is grouped, but cannot be a list of ids.
    NO_LIST = enum.auto()
    #: It is negative in a ledger's or a typesetter's way.
    OTHER_MINUS = enum.auto()
    NANOSECONDS = enum.auto()
    #: It is beyond the years that nanoseconds reach.
    FAR = enum.auto()


_SIGNS = {
    Trait.FRACTION: (b".", b"e-", b"E-", b"e+", b"E+", b"-0\n"),
    Trait.EXPONENT: (b"e", b"E"),
    Trait.NOT_FINITE: (b"n", b"N"),
}


@dataclass(frozen=True)
class Profile:
    """What some values have in common. `a | b` is that of the values of both."""

    #: None for no values; else "number", "text" or one of `KINDS`.
    kind: str | None = None
    seen: Trait = Trait.NONE
    whole_digits: int = 0
    scale: int = 0

    def __or__(self, other: Profile) -> Profile:
        if self.kind and other.kind and self.kind != other.kind:
            return TEXT
        digits, scale = max(self.whole_digits, other.whole_digits), max(self.scale, other.scale)
        return Profile(self.kind or other.kind, self.seen | other.seen, digits, scale)

    def having(self, traits: Trait) -> Profile:
        return replace(self, seen=self.seen | traits)

    @property
    def type(self) -> pa.DataType:
        if self.kind == "number":
            return self._number_type()
        if self.kind in ("timestamp", "instant"):
            if (Trait.NANOSECONDS | Trait.FAR) in self.seen:
                return pa.string()
            unit = "ns" if Trait.NANOSECONDS in self.seen else "us"
            return pa.timestamp(unit, "UTC" if self.kind == "instant" else None)
        return {None: pa.null(), "boolean": pa.bool_(), "date": pa.date32()}.get(self.kind, pa.string())

    @property
    def may_be_lists(self) -> bool:
        return Trait.GROUPED in self.seen and not self.seen & (Trait.NO_LIST | Trait.FRACTION)

    @property
    def decimal_type(self) -> pa.DataType | None:
        """The decimal that holds every value, if one does."""
        if self.kind not in (None, "number") or self.seen & (Trait.EXPONENT | Trait.NOT_FINITE):
            return None
        digits = next((most for most in _DECIMAL_DIGITS if self.whole_digits + self.scale <= most), None)
        return pa.decimal128(digits, self.scale) if digits else None

    def _number_type(self) -> pa.DataType:
        if not self.seen & (Trait.FRACTION | Trait.EXPONENT | Trait.NOT_FINITE):
            return (self.decimal_type or pa.string()) if Trait.HUGE in self.seen else pa.int64()
        if not self.seen & (Trait.FRACTION | Trait.NOT_FINITE):  # 12E3 alone is as likely a code
            return pa.string()
        return (self.decimal_type or pa.string()) if Trait.INEXACT in self.seen else pa.float64()


EMPTY, TEXT = Profile(), Profile("text")
_INTEGER, _FLOAT = Profile("number"), Profile("number", Trait.FRACTION)
#: A profile, and the values themselves if they had to be parsed to find it.
Profiled = tuple[Profile, pa.Array | None]


def profile(strings: pa.Array, spelling: Spelling = PLAIN, so_far: Profile = EMPTY) -> Profiled:
    """Of trimmed values. `so_far` spares work. A spelling with a format takes nothing else."""
    if strings.null_count == len(strings):
        return EMPTY, None
    if spelling.format:
        return _by_format(strings, spelling, spelling.format)
    if so_far.kind in (None, "number"):
        found, parsed = _profile_numbers(strings, spelling, so_far)
        if found.kind == "number" or so_far.kind == "number":
            return found, parsed
    return profile_plain(strings, so_far) or (_other(strings.drop_null(), so_far), None)


def _profile_numbers(strings: pa.Array, spelling: Spelling, so_far: Profile) -> Profiled:
    """TEXT unless all are numbers."""
    signed = values.with_plain_minus(strings) if spelling.any_minus else strings
    numbers = values.plain_numbers(signed, replace(spelling, any_minus=False))
    likely = so_far
    if so_far.kind is None:
        likely = _FLOAT if "." in _first(numbers) else _INTEGER
    found, parsed = profile_plain(numbers, likely) or (_numbers(numbers.drop_null(), so_far), None)
    if found.kind != "number":
        return TEXT, None
    if numbers is not signed and pc.less(pc.binary_length(numbers), pc.binary_length(signed)).true_count:
        found = found.having(Trait.GROUPED)
        if pc.match_substring_regex(signed, _NO_LIST).true_count:
            found = found.having(Trait.NO_LIST)
    return found if signed is strings else found.having(Trait.OTHER_MINUS), parsed


def profile_decimals(strings: pa.Array, spelling: Spelling = PLAIN) -> Profile:
    """For a column declared as Decimal, where +2, 007 and 1e3 can only be numbers."""
    if strings.null_count == len(strings):
        return EMPTY
    numbers = _written_out(values.plain_numbers(strings.drop_null(), spelling))
    return _numbers(numbers, EMPTY.having(Trait.INEXACT))


def parse_plain(strings: pa.Array, arrow: pa.DataType) -> pa.Array | None:
    """The quick way, for the usual case: every value is of this type, and spelled as programs do.

    Arrow's cast does the parsing. What it would let pass, such as 007, is looked for in the bytes.
    """
    is_number = arrow in (pa.int64(), pa.float64())
    if not (is_number or pa.types.is_temporal(arrow)):
        return None
    codes, offsets = codes_and_offsets(strings)
    if not len(codes):
        return None
    if not pa.types.is_timestamp(arrow) and (codes.min() < _MINUS or codes.max() > _NINE):
        return None
    try:
        parsed = strings.cast(arrow)
    except pa.ArrowInvalid:
        return None
    if not is_number:
        return parsed if _are_plain_moments(parsed, codes, offsets) else None
    is_rounded = pa.types.is_floating(arrow) and _are_inexact(strings, EMPTY, has_exponents=False)
    return None if is_rounded or _has_odd_zeros(codes, offsets) else parsed


def profile_plain(strings: pa.Array, so_far: Profile) -> Profiled | None:
    """Of values that `parse_plain` takes as the type so far."""
    if (parsed := parse_plain(strings, so_far.type)) is None:
        return None
    if so_far.kind != "number":
        return Profile(so_far.kind), parsed
    codes, offsets = codes_and_offsets(strings)
    largest = max(abs(end.as_py()) for end in pc.min_max(parsed).values())
    found = Profile("number", whole_digits=len(str(int(largest))))
    if pa.types.is_integer(parsed.type):
        return found.having(Trait.INEXACT) if _are_inexact(strings, so_far, False) else found, parsed
    if len(points := np.flatnonzero(codes == _POINT)):
        has_one_each = len(points) == len(strings)
        ends = offsets[1:] if has_one_each else offsets[np.searchsorted(offsets, points, "right")]
        found = replace(found, scale=int((ends - points).max()) - 1).having(Trait.FRACTION)
    return found, parsed


def _has_odd_zeros(codes: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether some number starts as 007 does, or is -0, which is no integer."""
    starts, ends = offsets[:-1], offsets[1:]
    firsts = codes.take(starts, mode="clip")
    if (signed := firsts == _MINUS).any():
        starts = starts + signed
        firsts = codes.take(starts, mode="clip")
    rows = np.flatnonzero(firsts == _ZERO)
    seconds, ends = starts.take(rows) + 1, ends.take(rows)
    goes_on = (seconds < ends) & (codes.take(seconds, mode="clip") != _POINT)
    return bool((goes_on | (signed.take(rows) & (seconds == ends))).any())


def _are_plain_moments(parsed: pa.Array, codes: np.ndarray, offsets: np.ndarray) -> bool:
    """Arrow also takes the year 0, and a date or an hour alone for a timestamp."""
    if pa.types.is_date(parsed.type):
        return bool(pc.min(parsed.view(pa.int32())).as_py() >= _FIRST_DAY)
    ends = pc.min_max(parsed.view(pa.int64())).values()
    if parsed.type.unit == "us" and any(abs(end.as_py()) >= _NEAR for end in ends):
        return False
    lengths = np.diff(offsets)
    starts = offsets[:-1][lengths > 0]
    has_minutes = lengths[lengths > 0].min() >= len("2000-01-01 00:00")
    return bool(has_minutes and (codes.take(starts + len("2000-01-01 00")) == ord(":")).all())


def _first(strings: pa.Array) -> str:
    """The first value, which rules most types out at no cost."""
    return str((strings if strings[0].is_valid else strings.drop_null())[0].as_py())


def _numbers(numbers: pa.Array, so_far: Profile) -> Profile:
    if not re.fullmatch(_NUMBER, _first(numbers)):
        return TEXT
    lines, seen, scale = _Lines(numbers), Trait.NONE, 0
    if lines.all(_WHOLE):
        whole_digits = pc.max(pc.binary_length(pc.ascii_ltrim(numbers, "-"))).as_py()
    elif lines.all(_NUMBER):
        for trait, signs in _SIGNS.items():
            if any(sign in lines.data for sign in signs):
                seen |= trait
        unsigned = pc.ascii_ltrim(numbers, "-")
        lengths, points = pc.binary_length(unsigned), pc.find_substring(unsigned, ".")
        whole = pc.if_else(pc.less(points, integer(0)), lengths, points)
        whole_digits, scale = pc.max(whole).as_py(), max(0, pc.max(pc.subtract(lengths, whole)).as_py() - 1)
    else:
        return TEXT
    if not seen and whole_digits > _DECIMAL_DIGITS[0] and values.try_parse(numbers, pa.int64()) is None:
        seen |= Trait.HUGE
    if _are_inexact(numbers, so_far, Trait.EXPONENT in seen):
        seen |= Trait.INEXACT
    return Profile("number", seen, whole_digits, scale)


def _are_inexact(numbers: pa.Array, so_far: Profile, has_exponents: bool) -> bool:
    """Whether a float would change one, unless that is known already."""
    if Trait.INEXACT in so_far.seen:
        return False
    doubtful = pc.greater(pc.binary_length(numbers), integer(SURE_DIGITS))
    if has_exponents:
        doubtful = pc.or_(doubtful, pc.match_substring_regex(numbers, r"[eE][-+]?\d{3}"))
    return bool(doubtful.true_count) and not floats_hold(numbers.filter(doubtful))


def _by_format(strings: pa.Array, spelling: Spelling, form: str) -> Profiled:
    with_time = "instant" if "%z" in form else "timestamp"
    found = Profile("date" if spelling.date_format else with_time)
    parsed = None if _are_shorter_numbers(strings, form) else values.try_parse(strings, found.type, spelling)
    return TEXT if parsed is None else found, parsed


def _other(strings: pa.Array, so_far: Profile) -> Profile:
    kind = next((k for k in KINDS if re.fullmatch(KINDS[k], _first(strings))), None)
    if kind is None or so_far.kind not in (None, kind) or not (lines := _Lines(strings)).all(KINDS[kind]):
        return TEXT
    if kind == "date" and values.try_parse(strings, pa.date32()) is None:
        return TEXT
    if kind not in ("timestamp", "instant"):
        return Profile(kind)
    zone = "UTC" if kind == "instant" else None
    is_fine = lines.any(r"\.\d{6}0*[1-9]")
    if values.try_parse(strings, pa.timestamp("ns", zone)) is not None:
        return Profile(kind).having(Trait.NANOSECONDS) if is_fine else Profile(kind)
    if is_fine or values.try_parse(strings, pa.timestamp("us", zone)) is None:
        return TEXT
    return Profile(kind).having(Trait.FAR)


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
