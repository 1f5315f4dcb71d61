"""The columns of a Parquet file. Files in a row mostly have the same, and share what is worked out."""

from __future__ import annotations

import functools
from collections import Counter
from typing import ClassVar

import pyarrow as pa
from pyarrow import _parquet as pq

from wayang_airflow.storage.files.parquet.decoding import Decoding, decodings
from wayang_airflow.types.widening import normalize

#: What both DuckDB and Spark read as Arrow does.
PLAIN_LOGICAL_TYPES = ("NONE", "STRING", "INT", "DATE", "DECIMAL", "TIMESTAMP")
_NATIVE_TYPES = (pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.date32())


class ParquetColumns:
    _last: ClassVar[ParquetColumns | None] = None

    def __init__(self, stored_schema: pa.Schema, described: pq.ParquetSchema, paths: list[list[str]]) -> None:
        self.stored_schema, self._described, self._paths = stored_schema, described, paths
        self.repeated_name = next((name for name, n in Counter(stored_schema.names).items() if n > 1), None)
        #: The numbers of the chunks that hold each column.
        self.leaves: dict[str, list[int]] = {}
        for index, path in enumerate(paths):
            self.leaves.setdefault(path[0], []).append(index)
        self._native: dict[tuple[str, ...], bool] = {}

    @classmethod
    def of(cls, reader: pq.ParquetReader) -> ParquetColumns:
        stored, described, last = reader.schema_arrow, reader.metadata.schema, cls._last
        if last and stored.equals(last.stored_schema, check_metadata=True) and described == last._described:
            return last
        made = cls._last = cls(stored, described, reader.column_paths)
        return made

    @functools.cached_property
    def schema(self) -> pa.Schema:
        plain = {field.name: normalize(field.type) for field in self.stored_schema}
        return pa.schema({**plain, **{name: each.type for name, each in self.decodings.items()}})

    @functools.cached_property
    def decodings(self) -> dict[str, Decoding]:
        return decodings(self.stored_schema, self._described, self.leaves)

    def are_native(self, columns: tuple[str, ...]) -> bool:
        """Whether their names and types let DuckDB's and Spark's own readers give what Arrow's does."""
        if columns not in self._native:
            self._native[columns] = self._has_native_names() and all(map(self._is_native, columns))
        return self._native[columns]

    def _has_native_names(self) -> bool:
        names = self.stored_schema.names
        # DuckDB refuses a whole file for one map without values.
        has_map = any(len(path) > 1 and "key" in path for path in self._paths)
        return len({name.lower() for name in names}) == len(names) and "" not in names and not has_map

    def _is_native(self, name: str) -> bool:
        if name not in self.leaves or name in self.decodings:
            return False
        if not _is_native_type(self.schema.field(name).type):
            return False
        leaf = self._described.column(self.leaves[name][0])
        physical, logical = leaf.physical_type, leaf.logical_type
        if logical.type not in PLAIN_LOGICAL_TYPES or physical == "INT96":
            return False
        # Spark reads bytes of a fixed length only as decimals, and other bytes only as text or binary.
        if physical == ("BYTE_ARRAY" if logical.type == "DECIMAL" else "FIXED_LEN_BYTE_ARRAY"):
            return False
        return logical.type != "TIMESTAMP" or "is_from_converted_type=true" not in str(logical)


def _is_native_type(arrow: pa.DataType) -> bool:
    if pa.types.is_timestamp(arrow):
        return arrow.unit in ("ms", "us")
    return arrow in _NATIVE_TYPES or pa.types.is_signed_integer(arrow) or pa.types.is_decimal128(arrow)
