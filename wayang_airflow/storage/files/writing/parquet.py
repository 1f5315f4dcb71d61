"""Writes Parquet on several threads.

Arrow encodes a file on one thread. So each row group is encoded as a small file of its own; their pages
are laid end to end, and their footers become one, with the offsets moved.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wayang_airflow.core.errors import DataError
from wayang_airflow.storage.files.writing import thrift

_MAGIC = b"PAR1"
_LENGTH_BYTES = 4
# A column with more distinct values than fit here gains nothing from a dictionary.
_DICTIONARY_BYTES = 128 << 10
# Arrow finds that out only once it has filled one. So many values tell it beforehand, if few of them repeat.
_SAMPLED_ROWS, _MOST_DISTINCT = 4096, 0.9

# The field ids of parquet.thrift, from ColumnMetaData outwards to FileMetaData.
_OFFSET: tuple[str, thrift.Wanted] = "offset", {}
_IN_CHUNK: thrift.Wanted = {2: _OFFSET, 3: (None, {9: _OFFSET, 10: _OFFSET, 11: _OFFSET})}
_IN_ROW_GROUP: thrift.Wanted = {1: (None, _IN_CHUNK), 5: _OFFSET, 7: ("ordinal", {})}
_POSITIONS: thrift.Wanted = {4: ("row_groups", _IN_ROW_GROUP)}


class RowGroup(NamedTuple):
    rows: int
    pages: pa.Buffer
    #: That of a file which holds only this row group.
    footer: bytes

    def text_ends(self) -> dict[str, tuple[str, str]]:
        """The least and greatest value of top-level columns of text, where the footer has them."""
        metadata = pq.read_metadata(pa.BufferReader(_ended(self.footer)))
        chunks, ends = metadata.row_group(0), {}
        for number, leaf in enumerate(metadata.schema):
            if leaf.logical_type.type == "STRING" and leaf.name == leaf.path:
                found = chunks.column(number).statistics
                if found is not None and found.has_min_max and found.max:  # a long one is left out
                    ends[leaf.name] = found.min, found.max
        return ends


@dataclass(frozen=True)
class ParquetEncoder:
    schema: pa.Schema
    compression: str = "snappy"
    #: Whether the footer notes Arrow's own types.
    store_schema: bool = True

    def __call__(self, table: pa.Table | None) -> RowGroup:
        """With None, it gives the footer of a file without rows."""
        sink = pa.BufferOutputStream()
        with self._writer(sink, self._dictionaries(table)) as writer:
            if table is not None:
                writer.write_table(table, row_group_size=table.num_rows)
        file = sink.getvalue()
        end = len(file) - _LENGTH_BYTES - len(_MAGIC)
        start = end - int.from_bytes(file[end : end + _LENGTH_BYTES], "little")
        return RowGroup(0 if table is None else len(table), file[len(_MAGIC) : start], bytes(file[start:end]))

    def _dictionaries(self, table: pa.Table | None) -> list[str] | bool:
        """The leaves to try one for."""
        if table is None or table.num_rows < _SAMPLED_ROWS:
            return True
        sample = table.slice(0, _SAMPLED_ROWS)
        plain = {name for name, column in zip(self.schema.names, sample.columns) if _seldom_repeats(column)}
        return [path for path in self._leaves if path not in plain]

    @functools.cached_property
    def _leaves(self) -> list[str]:
        self._writer(sink := pa.BufferOutputStream(), True).close()
        return [leaf.path for leaf in pq.read_metadata(sink.getvalue()).schema]

    def _writer(self, sink: pa.NativeFile, dictionaries: list[str] | bool) -> pq.ParquetWriter:
        try:
            return pq.ParquetWriter(
                sink,
                self.schema,
                compression=self.compression,
                store_schema=self.store_schema,
                store_decimal_as_integer=True,
                use_dictionary=dictionaries,
                dictionary_pagesize_limit=_DICTIONARY_BYTES,
                write_page_index=False,  # it would hold offsets too
            )
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            if keyless := next((field.name for field in self.schema if _has_keyless(field.type)), None):
                raise DataError(
                    f'Parquet cannot hold "{keyless}", as objects in it have no keys. Drop it, or declare '
                    "them in column_types: as str, or by one of their fields."
                ) from error
            raise DataError(
                f"Parquet cannot hold these columns: {error}. Convert or drop the column."
            ) from error


class ParquetOutput:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._first_footer: bytes | None = None
        #: The row groups after the first, as the file's footer describes them.
        self._described: list[bytes] = []
        self.rows, self.size = 0, len(_MAGIC)
        stream.write(_MAGIC)

    def write(self, group: RowGroup) -> None:
        if self._first_footer is None:
            self._first_footer = group.footer
        else:
            self._described.append(self._moved(group.footer))
        self._stream.write(memoryview(group.pages))
        self.rows += group.rows
        self.size += len(group.pages)

    def footer(self) -> bytes | None:
        """None if no row group came."""
        first = self._first_footer
        if first is None or not self._described:
            return first
        rows, groups = thrift.find_fields(first, thrift.ROWS_AND_GROUPS)
        return b"".join(
            [
                first[: rows.start],
                thrift.integer(self.rows),
                first[rows.end : groups.start],
                thrift.list_header(1 + len(self._described)),
                first[groups.start + len(thrift.list_header(1)) : groups.end],
                *self._described,
                first[groups.end :],
            ]
        )

    def _moved(self, footer: bytes) -> bytes:
        """The description of a footer's only row group, for pages that start where the stream now ends."""
        *positions, groups = thrift.find_fields(footer, _POSITIONS)
        parts, at = [], groups.start + len(thrift.list_header(1))
        for name, start, end in positions:
            if name == "ordinal":
                value = 1 + len(self._described)
            elif value := thrift.read_integer(footer, start):  # 0 stands for no offset
                value += self.size - len(_MAGIC)
            parts += [footer[at:start], thrift.integer(value)]
            at = end
        return b"".join([*parts, footer[at : groups.end]])


@contextmanager
def parquet_output(stream: IO[bytes], encoder: ParquetEncoder) -> Iterator[ParquetOutput]:
    """A file of the row groups that `encoder` makes."""
    output = ParquetOutput(stream)
    yield output
    stream.write(_ended(output.footer() or encoder(None).footer))


def _ended(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(_LENGTH_BYTES, "little") + _MAGIC


def _seldom_repeats(column: pa.ChunkedArray) -> bool:
    """Told only of numbers and times, by their lowest 64 bits."""
    arrow = column.type
    if (
        column.null_count
        or not (pa.types.is_primitive(arrow) or pa.types.is_decimal(arrow))
        or arrow.bit_width < 32
    ):
        return False
    width = min(arrow.byte_width, 8)
    data = pa.concat_arrays(column.chunks).buffers()[1]
    values = np.sort(np.frombuffer(data, f"i{width}")[:: arrow.byte_width // width][: len(column)])
    return bool(np.count_nonzero(values[1:] != values[:-1]) > _MOST_DISTINCT * len(column))


def _has_keyless(arrow: pa.DataType) -> bool:
    return arrow == pa.struct([]) or any(_has_keyless(arrow.field(n).type) for n in range(arrow.num_fields))
