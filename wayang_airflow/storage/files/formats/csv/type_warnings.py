"""Why a column that looks like numbers or dates stays text, or a value does not fit its type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.core.privacy import shape
from wayang_airflow.storage.files.columns import values
from wayang_airflow.storage.files.columns.arrays import texts
from wayang_airflow.storage.files.columns.type_inference import KINDS
from wayang_airflow.storage.files.columns.values import Spelling
from wayang_airflow.storage.files.columns.zones import timestamp_remedy
from wayang_airflow.storage.files.formats.csv.date_formats import fits, fitting_option

_VALUES_TRIED = 8192
_DATES_TRIED = 400
_NUMBER = r"^-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_SIGNED_FRACTION = r"^\+\d+[.,]\d+$"
_SPELLED_DATE = (
    r"^(?:\d\d?[-./ ](?:\d\d?|[A-Za-z]{3,9})[-./ ]\d{4}|\d{4}/\d\d?/\d\d?"
    r"|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d(?: |$)|\d\d?-[A-Za-z]{3}-\d\d)\b"
)
_SPELLED_NUMBER = r"^[-(\x{2212}]?[$€£]?\d{1,3}(?:[,'\x{a0}\x{202f}]?\d{3})*(?:[.,]\d+)?[-)%]?$"
_GROUPED_WITH_POINTS = r"^[-+]?\d{1,3}(?:\.\d{3})+,\d+$"
_THOUSANDS_POINTS = r"[-+]?\d{1,3}(\.\d{3})+"
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
_MOMENTS = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "instant": pa.timestamp("us", "UTC")}
_LEAVING_OUT = "list it in null_values, or leave its line out with skip_footer (a totals row)"


@dataclass(frozen=True)
class Hint:
    """A value that keeps its column text, and what to do about it."""

    remedy: str
    value: str | None

    def __str__(self) -> str:
        return f"{shape(self.value)}. {self.remedy}"


def near_miss(strings: pa.Array, was: str | None, spellings: Sequence[Spelling]) -> Hint | None:
    """For values that none of `spellings` fits. `was` is the kind of the values before them."""
    if odd := _odd_moment(strings, was, spellings[0]):
        return Hint(f"To read its dates, mend that value, {_LEAVING_OUT}.", odd)
    if _are_mostly(strings, _SPELLED_DATE):
        first = strings[:_VALUES_TRIED]
        dates = pc.unique(first.filter(pc.match_substring_regex(first, _SPELLED_DATE)))
        tried = dates[:_DATES_TRIED].to_pylist()
        option = fitting_option(tried) or "date_format or timestamp_format, in strptime's codes"
        return Hint(f"To read dates, give {option}.", tried[0])
    if was != "number" and not pc.any(pc.match_substring_regex(strings[:_VALUES_TRIED], r"\d")).as_py():
        return None
    readings = [values.plain_numbers(strings, spelling) for spelling in spellings]
    if was != "number" and not any(
        _are_mostly(each, f"{_NUMBER}|{_SPELLED_NUMBER}|{_SIGNED_FRACTION}|{_GROUPED_WITH_POINTS}")
        for each in (strings, *readings)
    ):
        return None
    are_numbers = max(
        (pc.match_substring_regex(each, _NUMBER) for each in readings), key=attrgetter("true_count")
    )
    others = strings.filter(pc.invert(are_numbers))
    if not len(others):  # just 00501
        return None
    odd = others[0].as_py()
    if re.fullmatch(_SPREADSHEET_ERROR, odd):
        return Hint("That is a spreadsheet's error. Mend its formula, or list it in null_values.", odd)
    if not re.search(r"\d", odd):
        return Hint(f"To read numbers, {_LEAVING_OUT}.", odd)
    if odd.startswith("+"):
        return Hint("To read numbers with a plus sign, declare their type in column_types.", odd)
    if re.search("[$€£%]", odd):
        return Hint("To get numbers, take the sign off with .str.replace_all, and cast.", odd)
    if options := _grouping_option(odd):
        return Hint(f"To read numbers, pass {options}.", odd)
    return Hint("To read numbers, see null_values, decimal and thousands.", odd)


def misfit(column: str, value: str, arrow: pa.DataType, spelling: Spelling) -> str:
    """Why a value is not of its column's declared type."""
    remedy = timestamp_remedy(value, arrow) or _digits_remedy(value, arrow, spelling) or _remedy(value, arrow)
    return f'column "{column}" holds {values.type_name(arrow)}, which {shape(value)} is not. {remedy}'


def _digits_remedy(value: str, arrow: pa.DataType, spelling: Spelling) -> str | None:
    """For a number as the options spell it. Unless they name the decimal mark, 1.200 may be misread."""
    if not values.is_number(arrow) or values.try_parse(texts([value]), pa.float64(), spelling) is None:
        return None
    if spelling.decimal == "." and not spelling.thousands and re.fullmatch(_THOUSANDS_POINTS, value):
        return None
    return "It is a number, but has more digits or places than that type keeps. Declare a wider one."


def _remedy(value: str, arrow: pa.DataType) -> str:
    if pa.types.is_date(arrow) and re.search(r"\d", value):
        if ":" in value:
            return "It has a time of day, so declare a timestamp."
        if option := fitting_option([value]):
            return f"Say how dates are spelled: {option}."
        return "Check that there is such a day, and give its spelling as date_format, in strptime's codes."
    if pa.types.is_timestamp(arrow) and re.search(r"\d", value):
        if not re.match(r"\d{4}-\d\d-\d\d", value) and (
            option := fitting_option([value], as_timestamps=True)
        ):
            return f"Say how timestamps are spelled: {option}."
        return (
            'Give a timestamp_format, or a type with the right unit and zone, as pa.timestamp("ns", "UTC").'
        )
    if option := _grouping_option(value):
        return f"Say how numbers are spelled: {option}."
    if re.fullmatch(r"[-+]?\d[\d.' ]*,[\d.,]+", value):
        return 'Say what the comma is: decimal="," or thousands=",".'
    if re.fullmatch(_THOUSANDS_POINTS, value):
        return 'If the point marks thousands, pass thousands="."; if not, declare another type.'
    return "Declare another type, list the word in null_values, or leave a totals row out with skip_footer."


def _grouping_option(value: str) -> str | None:
    """For a number with both marks, such as 1.234,5."""
    found = re.fullmatch(r"[-+]?\d{1,3}(?:([.,'\s])\d{3})+([.,])\d+", value)
    if found is None or found[1] == found[2]:
        return None
    return f'decimal="{found[2]}" and thousands="{" " if found[1].isspace() else found[1]}"'


def _odd_moment(strings: pa.Array, was: str | None, spelling: Spelling) -> str | None:
    """The first value that is no date or timestamp, where the others are as `spelling` has them."""
    for kind, arrow in _MOMENTS.items():
        form = spelling.date_format if kind == "date" else spelling.timestamp_format
        if not form and spelling.format:
            continue
        if was not in (None, kind) or (form and ("%z" in form) != (kind == "instant")):
            continue
        first = strings[:_DATES_TRIED]
        if form:
            count = sum(fits(value, form) for value in first.to_pylist())
        else:
            are_iso = pc.match_substring_regex(strings, f"^(?:{KINDS[kind]})$")
            count = are_iso[:_DATES_TRIED].true_count
        if was is None and 2 * count < len(first):
            continue
        if not form and are_iso.false_count:
            return str(strings.filter(pc.invert(are_iso))[0].as_py())
        return next((strings[row].as_py() for row in values.unfit_rows(strings, arrow, spelling)), None)
    return None


def _are_mostly(strings: pa.Array, pattern: str) -> bool:
    first = strings[:_VALUES_TRIED]
    return 2 * pc.match_substring_regex(first, pattern).true_count > len(first)
