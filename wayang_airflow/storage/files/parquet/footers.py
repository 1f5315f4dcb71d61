"""Tells from its bytes that a footer is like another, in a tenth of the time that parsing it takes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wayang_airflow.storage.files.writing import thrift

if TYPE_CHECKING:
    from wayang_airflow.storage.files.parquet.file import ParquetFile
    from wayang_airflow.storage.stores import File

_TAIL_BYTES = 4 << 10
# How Thrift spells what `ParquetFile.is_native` looks for. Other bytes may match, and then cost a parse.
_RARE_CODEC = re.compile(rb"\x15[\x06\x08\x0a\x0e]\x16")
_BYTE_STREAM_SPLIT = re.compile(rb"\x19[\x15\x25\x35\x45\x55\x65][\x00-\x10]{0,5}\x12")


@dataclass(frozen=True)
class FooterPattern:
    """A footer but for its rows: the schema before them, and the writer's name and notes after them."""

    start: bytes
    end: bytes

    @classmethod
    def of(cls, parquet: ParquetFile) -> FooterPattern | None:
        """None if another file could have its bytes, and yet be read in another way."""
        if parquet.has_named_range or parquet.rows() != parquet.metadata.num_rows:
            return None
        footer = raw_footer(parquet.file)
        rows, groups = sorted(thrift.find_fields(footer, thrift.ROWS_AND_GROUPS))
        # Thrift lets fields come in any order, though no writer is known to use that.
        return cls(footer[: rows.start], footer[groups.end :]) if groups.start == rows.end + 1 else None

    def rows_in(self, footer: bytes) -> int | None:
        """None unless the footer has this pattern."""
        if not (footer.startswith(self.start) and footer.endswith(self.end)):
            return None
        groups = len(self.start), len(footer) - len(self.end)
        if _RARE_CODEC.search(footer, *groups) or _BYTE_STREAM_SPLIT.search(footer, *groups):
            return None
        return thrift.read_integer(footer, groups[0]) if groups[0] < groups[1] else None


def raw_footer(file: File) -> bytes:
    """Empty for a file that does not end as Parquet does."""
    tail = file.read(max(file.size - _TAIL_BYTES, 0), _TAIL_BYTES)
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if not tail.endswith(b"PAR1") or length > file.size:
        return b""
    return (tail[-length:] if length <= len(tail) else file.read(file.size - length, length))[:-8]
