"""The formats that would read dates which are not spelled as ISO 8601."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

_ORDERS = ("dmY", "mdY", "Ymd", "dbY", "dBY", "bdY", "BdY", "dmy", "mdy", "dby")
_TIMES = (
    *(" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S%z", " %H:%M:%S %z"),
    *(" %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S"),
)
_LIKE_A_DATE = re.compile(r"(?=.*\d{4})(?:\d{1,4}|[A-Za-z]{3,9})[-./ ]\w{1,9}[-./, ]+\d.{0,30}", re.ASCII)


def guessed_formats(value: str) -> list[str]:
    """Those that fit `value`, and leave no doubt about its century or about its being a date."""
    if not _LIKE_A_DATE.fullmatch(value):
        return []
    forms = (form for form in _candidates(value) if "%Y" in form and not form.startswith("%Y-%m-%d"))
    return [form for form in forms if fits(value, form)]


def fitting_option(values: Sequence[str], as_timestamps: bool = False) -> str | None:
    """The option that reads all of `values`, as a user would write it. None if no usual format does."""
    forms = [form for form in _candidates(values[0].strip()) if all(fits(v.strip(), form) for v in values)]
    return option_for(forms, as_timestamps) if forms else None


def option_for(forms: Sequence[str], as_timestamps: bool = False) -> str:
    option = "timestamp_format" if as_timestamps or ":" in forms[0] else "date_format"
    other = (
        f', or "{_month_first(forms[0])}" if the month comes first' if is_ambiguous(forms[0], forms) else ""
    )
    return f'{option}="{forms[0]}"{other}'


def is_ambiguous(form: str, fitting: Collection[str]) -> bool:
    return form.startswith("%d") and "%m" in form and _month_first(form) in fitting


def _month_first(form: str) -> str:
    return form.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")


def _candidates(value: str) -> Iterator[str]:
    if separator := re.search(r"[-./ ]", value):
        dates = [separator[0].join(f"%{part}" for part in order) for order in _ORDERS]
        dates += ["%b %d, %Y", "%B %d, %Y"] if "," in value else []
    else:
        dates = ["%Y%m%d"] if len(value) == len("20240131") else []
    return (date + time for date in dates for time in (_TIMES if ":" in value else ("",)))


def fits(value: str, form: str) -> bool:
    try:
        datetime.strptime(value, form)
    except ValueError:
        return False
    return True
