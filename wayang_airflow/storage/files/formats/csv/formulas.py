"""Keeps text from being run by a spreadsheet, with a ' in front, and takes that off again in our folders."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from wayang_airflow.storage.files.columns.arrays import text

#: What a formula starts with. Spreadsheets in East Asia take the full-width signs too.
SIGN = r"[\s\pZ\x{feff}]*[-+=@－＋＝＠]"
# A sign alone, a number or a handle: nothing that computes.
_HARMLESS = r"\s*(?:[-+][\d., ]*(?:\d[eE][-+]?\d+|%)?|@[\pL\pN_.]*)$"


def escape(strings: pa.Array, reversibly: bool) -> tuple[pa.Array, int]:
    """With the number of formulas. To be undone, a formula that had a ' already needs one more."""
    formulas = _formulas(strings, "'*" if reversibly else "")
    if not formulas.true_count:
        return strings, 0
    marked = pc.binary_join_element_wise(text("'"), strings, text(""))
    count = pc.and_not(formulas, pc.starts_with(strings, "'")).true_count
    return pc.if_else(formulas, marked, strings), count


def unescape(strings: pa.Array) -> pa.Array:
    marked = _formulas(strings, "'+")
    return pc.if_else(marked, pc.utf8_slice_codeunits(strings, 1), strings) if marked.true_count else strings


def _formulas(strings: pa.Array, marks: str) -> pa.BooleanArray:
    signed = pc.match_substring_regex(strings, f"^{marks}{SIGN}")
    if not signed.true_count:
        return signed
    return pc.and_not(signed, pc.match_substring_regex(strings, f"^{marks}{_HARMLESS}"))
