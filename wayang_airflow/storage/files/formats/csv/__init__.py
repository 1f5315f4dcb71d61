"""CSV: the options for reading and writing it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.files.formats.base import Output
from wayang_airflow.storage.files.formats.csv.conventions import DELIMITERS, FORMULAS_NOTE
from wayang_airflow.storage.files.formats.encoded import Encoded, EncodedFormat
from wayang_airflow.storage.files.text.encodings import checked_encoding
from wayang_airflow.storage.flags import check_flags

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.plan.sources import OpenSource
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource


@dataclass(frozen=True)
class Csv(EncodedFormat):
    """An option that is None is detected."""

    name = "CSV"
    suffixes = (".csv", ".tsv", ".tab")

    delimiter: str | None = None
    #: None is True, unless the first line looks like the rows below it.
    header: bool | None = True
    #: Words for NULL, beside the empty field. The first is written.
    null_values: Sequence[str] = ()
    encoding: str = "utf-8"
    quote: str | None = '"'
    skip_rows: int = 0
    trim: bool | None = None
    keep_empty_rows: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    timestamp_format: str | None = None
    escape_formulas: bool = False
    skip_footer: int = 0
    #: Stands before a quote within a quoted field, in files that do not double it.
    escape: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", checked_encoding(self.encoding))
        object.__setattr__(self, "null_values", _words(self.null_values))
        check_flags(escape_formulas=self.escape_formulas)
        check_flags(
            **{n: v for n in ("header", "trim", "keep_empty_rows") if (v := getattr(self, n)) is not None}
        )
        for option in ("delimiter", "quote", "escape", "decimal", "thousands"):
            _check_sign(option, getattr(self, option))
        if self.quote is not None and self.quote in (self.delimiter or DELIMITERS):
            raise PlanError(f"{self.quote!r} cannot be both the quote and a delimiter. Choose another.")
        if self.escape is not None and (self.quote is None or self.escape in (self.delimiter or DELIMITERS)):
            raise PlanError(f"escape={self.escape!r} needs a quote, and cannot be a delimiter. Leave it out.")
        if self.escape == self.quote:  # doubling, as without it
            object.__setattr__(self, "escape", None)
        if self.thousands is not None and self.thousands == self.decimal:
            raise PlanError(f"{self.decimal!r} cannot be both decimal and thousands. Choose another.")
        for option, count in (("skip_rows", self.skip_rows), ("skip_footer", self.skip_footer)):
            if type(count) is not int or count < 0:
                raise PlanError(f"{option} must be a whole number from 0 up, not {count!r}.")
        for form in (self.date_format, self.timestamp_format):
            if form is not None and (not isinstance(form, str) or "%" not in form):
                raise PlanError(f'{form!r} is no format of strptime\'s. Give one such as "%d/%m/%Y".')

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.files.formats.csv.scan import OpenCsv

        return OpenCsv.of(self, source, files, env)

    def _can_hold(self, arrow: pa.DataType) -> bool:
        from wayang_airflow.storage.files.columns.values import has_text

        return has_text(arrow)

    def spelling_notes(self, schema: pa.Schema) -> dict[str, str]:
        from pyarrow import types

        has_fractions = any(types.is_floating(arrow) or types.is_decimal(arrow) for arrow in schema.types)
        notes = {"decimal": self.decimal or "."} if has_fractions else {}
        has_text = any(map(types.is_string, schema.types))
        return {**notes, FORMULAS_NOTE: "escaped"} if self.escape_formulas and has_text else notes

    def output(self, stream: IO[bytes], schema: pa.Schema) -> AbstractContextManager[Output]:
        from wayang_airflow.storage.files.formats.csv.writing import csv_output

        return csv_output(stream, schema, self)

    def encoder(self, layout: Layout) -> Callable[[pa.Table], Encoded]:
        from wayang_airflow.storage.files.formats.csv.writing import csv_lines

        return partial(csv_lines, layout.schema, self)


def _words(given: object) -> tuple[str, ...]:
    words: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(word, str) for word in words):
        raise PlanError(f'The words for NULL must be text, as in ["NA", "-"], not {given!r}.')
    return tuple(word for word in words if word)


def _check_sign(option: str, sign: object) -> None:
    if sign is not None and not (
        isinstance(sign, str)
        and len(sign) == 1
        and not sign.isalnum()
        and sign not in "\r\n\0"
        and (sign.isascii() or (option == "thousands" and sign in "\u00a0\u202f\u2009\u2019"))
    ):
        raise PlanError(f"{option} must be one ASCII character that is no letter or digit, not {sign!r}.")
