"""Why a column that looks like numbers or dates stays text, for a warning."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files import values
from wayang_airflow.storage.files.bad_lines import shortened
from wayang_airflow.storage.files.formats.csv.date_hints import fits, fitting_option
from wayang_airflow.storage.files.type_inference import KINDS
from wayang_airflow.storage.files.values import Spelling

_VALUES_TRIED = 8192
_DATES_TRIED = 400
_NUMBER = r"^-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_SIGNED_FRACTION = r"^\+\d+[.,]\d+$"
_SPELLED_DATE = r"^\d{1,2}[-./ ](?:\d{1,2}|[A-Za-z]{3,9})[-./ ]\d{4}\b|^\d{4}/\d\d?/\d\d?\b"
_SPELLED_NUMBER = r"^[-(\x{2212}]?[$€£]?\d{1,3}(?:[,'\x{a0}\x{202f}]?\d{3})*(?:[.,]\d+)?[-)%]?$"
_GROUPED_WITH_POINTS = r"^[-+]?\d{1,3}(?:\.\d{3})+,\d+$"
_MOMENTS = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "instant": pa.timestamp("us", "UTC")}
_LEAVING_OUT = "list it in null_values, or leave its line out with skip_footer (a totals row)"


def near_miss(strings: pa.Array, was: str | None, spellings: Sequence[Spelling]) -> str | None:
    """The odd value among `strings`, and the remedy. `was` is the kind of the values before them."""
    if odd := _odd_moment(strings, was, spellings[0]):
        return f"{shortened(odd)!r} among its dates. To read dates, mend that value, {_LEAVING_OUT}."
    if _are_mostly(strings, _SPELLED_DATE):
        first = strings[:_VALUES_TRIED]
        dates = pc.unique(first.filter(pc.match_substring_regex(first, _SPELLED_DATE)))
        tried = dates[:_DATES_TRIED].to_pylist()
        option = fitting_option(tried) or "date_format or timestamp_format, in strptime's codes"
        return f"{shortened(tried[0])!r}. To read dates, give {option}."
    readings = [values.plain_numbers(strings, spelling) for spelling in spellings]
    if was != "number" and not any(
        _are_mostly(each, f"{_NUMBER}|{_SPELLED_NUMBER}|{_SIGNED_FRACTION}|{_GROUPED_WITH_POINTS}")
        for each in (strings, *readings)
    ):
        return None
    are_numbers = max((pc.match_substring_regex(each, _NUMBER) for each in readings), key=_true_count)
    others = strings.filter(pc.invert(are_numbers))
    if not len(others):  # just 00501
        return None
    odd = shortened(others[0].as_py())
    if odd.startswith("+"):
        return f"{odd!r}. To read numbers with a plus sign, declare their type in column_types."
    if not re.search(r"\d", odd):
        return f"{odd!r}. To read numbers, {_LEAVING_OUT}."
    if options := grouping_option(odd):
        return f"{odd!r}. To read numbers, pass {options}."
    return f"{odd!r}. To read numbers, see null_values, decimal and thousands."


def grouping_option(value: str) -> str | None:
    """For a number with both marks, such as 1.234,5."""
    found = re.fullmatch(r"[-+]?\d{1,3}(?:([.,'\s])\d{3})+([.,])\d+", value)
    if found is None or found[1] == found[2]:
        return None
    return f'decimal="{found[2]}" and thousands="{" " if found[1].isspace() else found[1]}"'


def _odd_moment(strings: pa.Array, was: str | None, spelling: Spelling) -> str | None:
    """The first value that is no date or timestamp, where the others are as `spelling` has them."""
    for kind, arrow in _MOMENTS.items():
        form = spelling.date_format if kind == "date" else spelling.timestamp_format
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
    return 2 * _true_count(pc.match_substring_regex(first, pattern)) > len(first)


def _true_count(mask: pa.BooleanArray) -> int:
    return mask.true_count
