"""Text is UTF-8 within. These name, check and write the encodings of files."""

from __future__ import annotations

import codecs

from wayang_airflow.core.errors import DataError, PlanError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, TypeError, ValueError):
        raise PlanError(f'There is no text encoding {name!r}. Try "utf-8", "cp1252" or "utf-16".') from None


def encoding_of(head: bytes, given: str) -> tuple[str, int]:
    """Of a file that starts with `head`, with the length of its BOM."""
    for mark, encoding in _MARKS:
        if head.startswith(mark) and (given.startswith("utf") or encoding == "utf-8"):
            return encoding, len(mark)
    return ("utf-8" if given == "utf-8-sig" else given), 0


def not_encoded(encoding: str) -> str:
    other = "cp1252" if encoding == "utf-8" else "utf-8"
    return f'the text is not valid {encoding.upper()}. Name the file\'s encoding, as in encoding="{other}".'


def invalid_utf8_at(data: bytes) -> int | None:
    from wayang_airflow.storage.files.columns.arrays import is_utf8

    try:
        if not data.isascii() and not is_utf8(data):  # each is many times faster than the next
            data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None


class Transcoder:
    """UTF-8 to the encoding of a file that is being written."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._encoder = codecs.getincrementalencoder(encoding)()

    def __call__(self, data: bytes) -> bytes:
        if self._encoding == "utf-8":
            return data
        try:
            return self._encoder.encode(str(data, "utf-8"))
        except UnicodeEncodeError as error:
            wrong = error.object[error.start]
            message = f'{self._encoding} cannot hold one of the characters. Write with encoding="utf-8".'
            raise DataError(message).about(wrong) from None
