"""JSON that is not one record a line, an array or indented objects, turned into lines as it streams."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from wayang_airflow.core.errors import DataError, LimitError
from wayang_airflow.core.properties import storage
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.files.text.blocks import Block
from wayang_airflow.storage.files.text.lines import TextFile

_SPACE = re.compile(r"[ \t\r\n]*")
# Numbers are only passed over here, however long they are.
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)
# An array of objects, or an object.
_OPENING = re.compile(r'\[\s*\{|\{\s*"')
_LINE = re.compile(r"\S[^\r\n]*")
_LONGEST_WORD = len("-Infinity")


@dataclass(frozen=True)
class DocumentItems(Block):
    """A document's records, one a line."""

    #: The line on which each began.
    lines: list[int]


def is_document(text: TextFile) -> bool:
    """Whether the first value is an array, or runs over several lines, and is no bad line among records."""
    chunk = next((chunk for chunk in text.chunks(lines.HEAD_BYTES) if chunk.strip()), b"")
    head = chunk.lstrip().decode(errors="replace")
    if _is_record(re.split("[\r\n]", head, maxsplit=1)[0]):
        return False
    first, *rest = re.split("[\r\n]+", head)
    try:
        end = _DECODER.raw_decode(head)[1]
    except RecursionError:  # reading it says so
        return head.startswith("[")
    except json.JSONDecodeError as error:
        if not (first.startswith("[") or first.rstrip() == "{"):
            # A line that was cut short can take the next record for a value, but not the one after it.
            is_cut = _ends_too_soon(error) and len(chunk) > lines.HEAD_BYTES // 2 and error.pos > len(first)
            return first.startswith("{") and (is_cut or len(_LINE.findall(head, 0, error.pos + 1)) > 3)
        if not _OPENING.match(head):  # as "[WARN] reconnect"
            return not (rest and error.pos < len(first)) and not any(map(_is_record, rest))
        # Within a document, commas part the values.
        return not any(map(all, itertools.pairwise(map(_is_record, rest))))
    if end > len(first):
        return True
    return first.startswith("[") and bool(_OPENING.match(head) or not any(map(_is_record, rest)))


def _ends_too_soon(error: json.JSONDecodeError) -> bool:
    return "Unterminated" in error.msg or len(error.doc) - error.pos <= _LONGEST_WORD


def _is_record(line: str) -> bool:
    try:
        return line.startswith("{") and _DECODER.decode(line) is not None
    except (ValueError, RecursionError):
        return False


def too_deep(text: TextFile, line: int) -> LimitError:
    return LimitError(
        f"{text.file.url}, line {line}: the record is nested more than {text.limits.nesting} deep. "
        f"If that is right, raise {storage.NESTING.key}."
    )


def document_blocks(text: TextFile, records: str | None, most_bytes: int) -> Iterator[Block]:
    items: list[str] = []
    numbers: list[int] = []
    size = 0
    for line, item in _Document(text).items(records):
        items.append(item.replace("\n", " ").replace("\r", " "))
        numbers.append(line)
        size += len(item)
        if size >= most_bytes:
            yield DocumentItems("\n".join(items).encode(), numbers[0], 0, numbers)
            items, numbers, size = [], [], 0
    if items:
        yield DocumentItems("\n".join(items).encode(), numbers[0], 0, numbers)


class _Document:
    def __init__(self, text: TextFile) -> None:
        self._text, self._pieces = text, text.decoded()
        self._held, self._at, self._line = "", 0, 1

    def items(self, records: str | None) -> Iterator[tuple[int, str]]:
        """Each record's line and text."""
        while sign := self._next_sign():
            if sign == "[":
                for _ in self._members("]"):
                    yield from self._records(records)
            else:
                yield from self._records(records)

    def _records(self, path: str | None) -> Iterable[tuple[int, str]]:
        """The value that starts here, or the items at `path` within it."""
        return [self._value()] if path is None else self._items_at(path, path)

    def _items_at(self, path: str, whole: str) -> Iterator[tuple[int, str]]:
        """Those of the array at `path` within the object that starts here. It passes over the other keys."""
        line, is_found = self._line, False
        if self._next_sign() != "{":
            raise self._no_array(whole, line)
        for _ in self._members("}"):
            key = json.loads(self._value()[1]) if self._next_sign() == '"' else None
            if key is None or self._next_sign() != ":":
                raise self._error("Expecting a key and ':'", self._at)
            self._at += 1
            sign = self._next_sign()
            if key == path and sign == "[":
                yield from (self._value() for _ in self._members("]"))
                is_found = True
            elif path.startswith(f"{key}.") and sign == "{":
                yield from self._items_at(path[len(key) + 1 :], whole)
                is_found = True
            else:
                is_found |= self._value()[1] == "null" and key == path
        if not is_found:
            raise self._no_array(whole, line)

    def _no_array(self, key: str, line: int) -> DataError:
        return DataError(
            f'{self._text.file.url}, line {line}: there is no array under the key "{key}". '
            "Correct records=, or leave it out."
        )

    def _members(self, closing: str) -> Iterator[None]:
        """Stops at the start of each member of the array or object that opens here, for it to be read."""
        self._at += 1
        if self._next_sign() == closing:
            self._at += 1
            return
        sign = ","
        while sign == ",":
            self._next_sign()
            yield None
            if (sign := self._next_sign()) not in (",", closing):
                raise self._error(f"Expecting ',' or '{closing}'" if sign else "It is not closed", self._at)
            self._at += 1

    def _next_sign(self) -> str:
        """Passes over white space. Empty at the end of the file."""
        while True:
            end = _SPACE.match(self._held, self._at).end()  # type: ignore[union-attr]
            self._line += self._held.count("\n", self._at, end)
            self._at = end
            if end < len(self._held) or not self._fetch():
                return self._held[end : end + 1]

    def _value(self) -> tuple[int, str]:
        while True:
            try:
                end = _DECODER.raw_decode(self._held, self._at)[1]
            except RecursionError:
                raise too_deep(self._text, self._line) from None
            except json.JSONDecodeError as error:
                at_the_end = _ends_too_soon(error)
                self._check_length(len(self._held) if at_the_end else error.pos)
                if at_the_end and self._fetch():
                    continue
                raise self._error(error.msg, error.pos) from None
            self._check_length(end)
            if len(self._held) - end > _LONGEST_WORD or not self._fetch():
                line, item = self._line, self._held[self._at : end]
                self._line, self._at = line + item.count("\n"), end
                return line, item

    def _check_length(self, end: int) -> None:
        if end - self._at > self._text.limits.line_bytes:
            raise self._text.too_long(f"{self._text.file.url}, line {self._line}")

    def _fetch(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._held, self._at = self._held[self._at :] + piece, 0
        return piece is not None

    def _error(self, problem: str, position: int) -> DataError:
        line = self._line + self._held.count("\n", self._at, position)
        return DataError(f"{self._text.file.url}, line {line}: {not_json(problem)}")


def not_json(problem: str) -> str:
    return f"this is not valid JSON ({problem.removesuffix(' at')}). Mend it, or write the file again."
