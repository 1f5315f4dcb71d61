"""A `sequence_by` of text is ordered by code point. This tells where the text means another order."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DIGITS = re.compile(r"\d+")
#: In PostgreSQL's write-ahead log, such as 16/B374D848.
_LOG_POSITION = re.compile(r"[0-9A-F]{1,8}/[0-9A-F]{1,8}")
_OFFSET = re.compile(r"[T ].*([+-]\d\d(:?\d\d)?)$")
_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
#: Times that do not start with their greatest part, such as 31/12/2025, Dec 31 and 9:00 PM.
_NEVER_ORDERED = re.compile(rf"^\d\d?[/.-]\d\d?[/.-]\d{{4}}\b|\b({_MONTHS})[a-z]*[ /-]\d|:\d\d ?[AP]M$")
# The most that Arrow's regular expressions count to.
_LONGEST_FORM = 1000


def first_misordered(lesser: pa.Array, greater: pa.Array) -> tuple[str, str] | None:
    """Of pairs of texts, each in the order of its code points."""
    if common_form(pa.chunked_array([lesser, greater])):
        return None
    return next(
        (pair for pair in zip(lesser.to_pylist(), greater.to_pylist()) if _is_misordered(*pair)), None
    )


def common_form(texts: pa.Array | pa.ChunkedArray) -> str | None:
    """A pattern that all these match, such that no two texts which match it are misordered."""
    first = texts[0].as_py()
    if first.startswith("-") or _NEVER_ORDERED.search(first) or len(first) > _LONGEST_FORM:
        return None
    if _NUMBER.fullmatch(first) or _moment(first):
        end = offset.start(1) if (offset := _OFFSET.search(first)) else len(first)
        form = "".join(r"\d" if letter.isdigit() else re.escape(letter) for letter in first[:end])
        form += re.escape(first[end:])
    else:
        form = f".{{{len(first)}}}"
    return form if pc.all(pc.match_substring_regex(texts, f"^{form}$")).as_py() else None


def _is_misordered(lesser: str, greater: str) -> bool:
    """Whether the text that sorts first may well mean the later of the two."""
    if _NEVER_ORDERED.search(lesser) and _NEVER_ORDERED.search(greater):
        return True
    if _NUMBER.fullmatch(lesser) and _NUMBER.fullmatch(greater):
        return Decimal(lesser) > Decimal(greater)
    if (first := _moment(lesser)) and (second := _moment(greater)):
        return first > second
    if len(lesser) == len(greater):  # ids of one width, as in hexadecimal, are meant to sort as text
        return False
    if _LOG_POSITION.fullmatch(lesser) and _LOG_POSITION.fullmatch(greater):
        return _log_position(lesser) > _log_position(greater)
    # They differ only in their numbers, as "log.2:10" and "log.2:9" do.
    return _DIGITS.split(lesser) == _DIGITS.split(greater) and _numbers(lesser) > _numbers(greater)


def _moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _log_position(text: str) -> list[int]:
    return [int(part, 16) for part in text.split("/")]


def _numbers(text: str) -> list[Decimal]:
    return [Decimal(digits) for digits in _DIGITS.findall(text)]
