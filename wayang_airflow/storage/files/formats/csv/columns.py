"""A CSV column's type: a guess, with what blanks, quotes and decimal commas add to it."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.arrays import text, texts
from wayang_airflow.storage.files.bad_lines import shortened
from wayang_airflow.storage.files.formats.csv import Csv
from wayang_airflow.storage.files.formats.csv.date_hints import fitting_option
from wayang_airflow.storage.files.formats.csv.type_warnings import grouping_option, near_miss
from wayang_airflow.storage.files.type_inference import Guess
from wayang_airflow.storage.files.values import Spelling, type_name
from wayang_airflow.storage.files.zones import timestamp_remedy

# Small files are looked at together, since each look has a fixed cost.
_VALUES_AT_ONCE = 8192
_GROUP_OF_THREE = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_COMMA_FRACTION = r"^[-+]?[\d.]+,(?:\d\d?|\d{4,})$"


def spelling_of(options: Csv) -> Spelling:
    decimal = options.decimal or ("," if options.thousands == "." else ".")
    return Spelling(decimal, options.thousands, options.date_format, options.timestamp_format)


def blanks_as_null(strings: pa.Array, null_values: Sequence[str]) -> pa.Array:
    """Trimmed. Outside text, spaces and quotes do not make a value of nothing."""
    trimmed = pc.ascii_trim_whitespace(strings)
    is_blank = pc.is_in(trimmed, texts(["", *null_values]))
    return pc.if_else(is_blank, text(None), trimmed) if pc.any(is_blank).as_py() else trimmed


def misfit(column: str, value: str, arrow: pa.DataType) -> str:
    remedy = timestamp_remedy(value, arrow) or _remedy(value, arrow)
    return f'column "{column}" holds {type_name(arrow)}, which "{shortened(value)}" is not. {remedy}'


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
    if option := grouping_option(value):
        return f"Say how numbers are spelled: {option}."
    if re.fullmatch(r"[-+]?\d[\d.' ]*,[\d.,]+", value):
        return 'Say what the comma is: decimal="," or thousands=",".'
    if re.fullmatch(r"[-+]?\d{1,3}(\.\d{3})+", value):
        return 'If the point marks thousands, pass thousands="."; if not, declare another type.'
    return "Declare another type, list the word in null_values, or leave a totals row out with skip_footer."


def may_have_commas(options: Csv, delimiter: str) -> bool:
    """Whether the decimal mark is left to the values, as a semicolon hints at commas."""
    return delimiter == ";" and options.decimal is None and options.thousands is None


class ColumnGuess:
    def __init__(self, options: Csv, delimiter: str, wants_decimal: bool) -> None:
        self._null_values, self._wants_decimal = options.null_values, wants_decimal
        self._guess = Guess(spelling_of(options), is_decimal=wants_decimal)
        #: The other reading, where a semicolon hints at it.
        self._with_commas: Guess | None = None
        if may_have_commas(options, delimiter):
            commas = replace(self._guess.spelling, decimal=",", thousands=".")
            self._with_commas = Guess(commas, is_decimal=wants_decimal)
        self._pending: list[pa.Array] = []
        self._pending_values = 0
        self._has_blanks = False
        #: Whether some value stood without quotes, or in a file whose quotes mean nothing.
        self.has_bare_values = False
        #: Why a column that looks like numbers or dates is text, and what to do about it.
        self.near_miss: str | None = None
        #: For each mark, a number that shows it to be the decimal one, or else one such as 1,234.
        self.sure_marks: dict[str, str] = {}
        self.doubtful: dict[str, str] = {}
        #: Whether it has decimal commas, even if a word among them keeps it text.
        self.shows_commas = False

    def copy(self) -> ColumnGuess:
        other = copy.copy(self)
        other._guess, other._with_commas = self._guess.copy(), self._with_commas and self._with_commas.copy()
        other._pending, other.sure_marks, other.doubtful = (
            [*self._pending],
            {**self.sure_marks},
            {**self.doubtful},
        )
        return other

    @property
    def is_text(self) -> bool:
        return self._guess.kind == "text" and (self._with_commas is None or self._with_commas.kind == "text")

    def add(self, strings: pa.Array, is_quoted: bool, is_text: bool) -> None:
        if is_text and not self._wants_decimal:
            self._guess.kind, self._with_commas, self._pending = "text", None, []
        if self.is_text or strings.null_count == len(strings):
            return
        self.has_bare_values |= self._wants_decimal or not is_quoted
        self._pending.append(strings)
        self._pending_values += len(strings)
        if self._pending_values >= _VALUES_AT_ONCE:
            self.settle()

    def settle(self) -> None:
        """Look at the values that are still waiting."""
        pending, self._pending, self._pending_values = self._pending, [], 0
        if not pending:
            return
        strings = pending[0] if len(pending) == 1 else pa.concat_arrays(pending)
        present = blanks_as_null(strings, self._null_values)
        self._has_blanks |= present.null_count > strings.null_count
        present = present.drop_null()
        readings = [guess for guess in (self._guess, self._with_commas) if guess and guess.kind != "text"]
        was = readings[0].kind if readings else "text"
        for guess in readings:
            guess.add(present)
        if readings and (self.is_text or (self._guess is readings[0] and self._guess.kind == "text")):
            self.near_miss = near_miss(present, was, [g.spelling for g in readings if g.kind == "text"])
        if self._with_commas is not None:
            if self._with_commas.kind == "text" and readings and readings[-1] is self._with_commas:
                fractions = pc.match_substring_regex(present, _COMMA_FRACTION).true_count
                self.shows_commas = "," in self.sure_marks or 2 * fractions >= len(present)
            for mark, guess in ((".", self._guess), (",", self._with_commas)):
                if guess.kind == "number" and mark not in self.sure_marks:
                    marked = present.filter(pc.match_substring(present, mark))
                    sure = marked.filter(pc.invert(pc.match_substring_regex(marked, _GROUP_OF_THREE)))
                    if len(sure):
                        self.sure_marks[mark] = sure[0].as_py()
                    elif len(marked):
                        self.doubtful.setdefault(mark, marked[0].as_py())

    @property
    def marks(self) -> tuple[dict[str, str], dict[str, str]]:
        """`sure_marks` and `doubtful`, of the readings in which the column is numbers."""
        self.settle()
        # Only a comma can have been quoted out of need.
        readings = {".": self._guess if self.has_bare_values else None, ",": self._with_commas}
        valid = {mark for mark, guess in readings.items() if guess and guess.kind == "number"}
        sure = {mark: value for mark, value in self.sure_marks.items() if mark in valid}
        return sure, {mark: value for mark, value in self.doubtful.items() if mark in valid and not sure}

    def typed(self, decimal_commas: bool) -> tuple[pa.DataType, Spelling]:
        sure, doubtful = self.marks
        guess = self._guess
        if self._with_commas and (
            (decimal_commas and "," in (*sure, *doubtful)) or (self._wants_decimal and guess.kind == "text")
        ):
            guess = self._with_commas
        if self._wants_decimal and guess.decimal_type:
            return guess.decimal_type, guess.spelling
        if decimal_commas and "." in sure:  # as the period 2025.10
            return pa.string(), guess.spelling
        if guess.kind is None:
            return pa.string() if self._has_blanks else pa.null(), guess.spelling
        needs_quotes = guess.kind == "number" and "," in (guess.spelling.decimal, guess.spelling.thousands)
        return guess.type if self.has_bare_values or needs_quotes else pa.string(), guess.spelling

    @property
    def is_blank(self) -> bool:
        self.settle()
        return self._guess.kind is None
