"""JSON as batches."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from wayang_airflow.core.errors import DataError, LimitError
from wayang_airflow.core.properties import storage
from wayang_airflow.plan.sources import Split
from wayang_airflow.storage.files import lines, values
from wayang_airflow.storage.files.arrays import rows_only
from wayang_airflow.storage.files.bad_lines import BadLine, shortened
from wayang_airflow.storage.files.formats.json import building, documents, quick
from wayang_airflow.storage.files.formats.json.paths import values_at
from wayang_airflow.storage.files.formats.json.shapes import Conflict, Number, Shape, TooManyKeys
from wayang_airflow.storage.files.lines import TextFile
from wayang_airflow.storage.files.schema_inference import Block, Span, numbered, unlike_the_sample
from wayang_airflow.storage.files.zones import timestamp_remedy

_NO_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|[^\[\]{}"]+')
_SURROGATE = re.compile(rb"\\u[dD]")


class _RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise _RepeatedKey(next(key for key, value in pairs if found.pop(key, pairs) is pairs))
    return found


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_object
)


@dataclass(frozen=True)
class Row:
    line: int
    text: bytes
    record: dict[str, Any]


@dataclass(frozen=True)
class JsonFile:
    text: TextFile
    #: Whether bad lines are left out, and not an error.
    is_lenient: bool

    def blocks(self, span: Span | None = None) -> Iterator[Block]:
        if span is not None:
            return numbered(replace(self.text, start=span.start, end=span.end).blocks(), span.line)
        if documents.is_document(self.text):
            return documents.document_blocks(self.text)
        return numbered(self.text.blocks())

    def rows(
        self, block: Block, checked: Mapping[str, pa.DataType], most: int | None = None
    ) -> tuple[list[Row], list[BadLine]]:
        """The block's first lines or all of them, parsed in Python. One must fit the `checked` types."""
        numbers = block.lines if isinstance(block, documents.Items) else itertools.count(block.line)
        rows, bad = [], []
        for line, data in zip(numbers, block.data.splitlines()[:most]):
            if data.strip():
                found = self._record(data, line)
                if isinstance(found, dict):
                    rows.append(Row(line, data, found))
                    continue
                bad.append(BadLine(self.text.file.url, line, data, found))
                if not self.is_lenient:
                    break
        for name, arrow in checked.items():
            if "." in name:
                wrong = building.unfit([list(values_at(row.record, name)) for row in rows], pa.list_(arrow))
            else:
                wrong = building.unfit([row.record.get(name) for row in rows], arrow)
            unfit = set(wrong if self.is_lenient else itertools.islice(wrong, 1))
            bad += [self._unfit(rows[number], name, arrow) for number in unfit]
            rows = [row for number, row in enumerate(rows) if number not in unfit]
        bad.sort()
        if bad and not self.is_lenient:
            raise bad[0].error()
        return rows, bad

    def _unfit(self, row: Row, name: str, arrow: pa.DataType) -> BadLine:
        value = next(each for each in values_at(row.record, name) if building.build([each], arrow) is None)
        remedy = (
            timestamp_remedy(value, arrow) or "Mend the value, or declare another type; str takes anything."
        )
        shown = shortened(building.spell(value))
        reason = f'column "{name}" holds {values.type_name(arrow)}, which {shown} is not. {remedy}'
        return BadLine(self.text.file.url, row.line, row.text, reason)

    def _record(self, data: bytes, line: int) -> dict[str, Any] | str:
        """The record, or what is wrong with the line."""
        if data.count(b"[") + data.count(b"{") > self.text.limits.nesting:
            steps = (1 if sign in b"[{" else -1 for sign in _NO_BRACKET.sub(b"", data))
            if any(depth > self.text.limits.nesting for depth in itertools.accumulate(steps)):
                raise documents.too_deep(self.text, line)
        try:
            record = _DECODER.decode(data.decode())
            if _SURROGATE.search(data):
                building.spell(record).encode()
        except UnicodeDecodeError:
            return lines.not_encoded("utf-8")
        except UnicodeEncodeError:
            return "a text holds half of a surrogate pair, which is no character. Mend the line."
        except json.JSONDecodeError as error:
            return documents.not_json(error.msg)
        except _RepeatedKey as error:
            return f"the key {shortened(ascii(error.args[0]))} is there twice. Keep one."
        except RecursionError:
            raise documents.too_deep(self.text, line) from None
        return record if isinstance(record, dict) else 'a record must be an object, as in {"id": 1}.'

    def add_rows(
        self, shape: Shape, rows: list[Row], skipped: Container[str], wanted: Container[str] | None
    ) -> None:
        """Shows `shape` the `wanted` keys of these rows, with null for the values of `skipped` ones."""
        records = [row.record for row in rows]
        if skipped or wanted is not None:
            records = [
                {k: None if k in skipped else v for k, v in each.items() if wanted is None or k in wanted}
                for each in records
            ]
        try:
            self._add(shape, rows, records)
        except TooManyKeys:
            raise LimitError(
                f"{self.text.file.url} has objects with more than {shape.most_keys:,} different keys in all. "
                f"Declare their column as str or as a map, or raise {storage.COLUMNS.key}."
            ) from None

    def _add(self, shape: Shape, rows: list[Row], records: list[dict[str, Any]]) -> None:
        """Halves the rows to find the one at fault."""
        before = shape.copy()
        try:
            shape.add(records)
        except Conflict as conflict:
            if len(rows) > 1:
                half = len(rows) // 2
                self._add(before, rows[:half], records[:half])
                self._add(before, rows[half:], records[half:])
            raise DataError(
                f"{self.text.file.url}, line {rows[0].line}: column {conflict}. Declare its type in "
                "column_types; str takes anything."
            ) from None


@dataclass(frozen=True)
class JsonPart(Split):
    file: JsonFile
    schema: pa.Schema
    #: The declared types, when they decide which lines of this file are bad.
    checked: Mapping[str, pa.DataType] | None = None
    #: For a file that no survey read: what the other files' records were like.
    shape: Shape | None = None
    declared: frozenset[str] = frozenset()
    #: The declared types of nested fields, so that an error can name the field.
    nested: Mapping[str, pa.DataType] = field(default_factory=dict)
    wanted: frozenset[str] | None = None
    span: Span | None = None
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        for block in self.file.blocks(self.span):
            if self.shape is not None:
                self._check_shape(self.shape, block)
            batch = quick.read_quickly(block.data, self.schema, True) if self.checked is None else None
            yield from self._built(block) if batch is None else [batch]

    def _check_shape(self, expected: Shape, block: Block) -> None:
        shape = expected.copy()
        self.file.add_rows(shape, self.file.rows(block, {})[0], self.declared, self.wanted)
        for name, found in shape.inner.items():
            if name not in self.declared and (
                name not in expected.inner or found.type != expected.inner[name].type
            ):
                raise unlike_the_sample(self.file.text.file.url, f'a column "{name}" of {found.type}')

    def _built(self, block: Block) -> Iterator[pa.RecordBatch]:
        rows, _ = self.file.rows(block, self.checked or {})
        leaves = sum(len(list(quick.leaf_types(arrow))) for arrow in self.schema.types)
        step = max(1, quick.MOST_CELLS // max(leaves, 1))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            columns = [building.build([row.record.get(f.name) for row in some], f.type) for f in self.schema]
            if any(column is None for column in columns):  # raises, with the line
                replace(self.file, is_lenient=False).rows(
                    block, {**self.nested, **dict(zip(self.schema.names, self.schema.types))}
                )
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema) if columns else rows_only(len(some))
