"""Formats whose files are their rows' bytes, end to end: text, CSV, JSON Lines and objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.files.formats.base import Format, Output

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment


class EncodedFormat(Format):
    # Rows are copied several times on their way, which is quick while they fit the processor's cache.
    piece_bytes = 4 << 20

    def _can_hold(self, arrow: pa.DataType) -> bool:
        return True

    def check_columns(self, schema: pa.Schema, target: str) -> None:
        for field in schema:
            if not self._can_hold(field.type):
                raise PlanError(
                    f'Column "{field.name}" holds {field.type}, which {self.name} cannot, so {target} was '
                    "not written. Convert or drop the column, or write Parquet."
                )


class Encoded(NamedTuple):
    rows: int
    parts: list[pa.Buffer | bytes]
    #: How many formulas they hold as text.
    escaped: int = 0


def encode_batches(encode: Callable[[pa.RecordBatch], pa.Buffer | bytes], table: pa.Table) -> Encoded:
    """In one batch, since each step of encoding has a fixed cost."""
    return Encoded(len(table), [encode(batch) for batch in table.combine_chunks().to_batches() if len(batch)])


class EncodedOutput:
    """Takes what `encode_batches` makes."""

    def __init__(self, stream: IO[bytes], transcode: Callable[[Any], Any] = memoryview) -> None:
        self._stream, self._transcode = stream, transcode
        self.rows = self.size = self.escaped = 0

    def write(self, encoded: Encoded) -> None:
        for part in encoded.parts:
            data = memoryview(self._transcode(part))
            self._stream.write(data)
            self.size += len(data)
        self.rows += encoded.rows
        self.escaped += encoded.escaped


def escaped_by(output: Output) -> int:
    """How many formulas a complete file holds as text. Most formats have none to escape."""
    return output.escaped if isinstance(output, EncodedOutput) else 0


def report_escaped(count: int, target: str, env: JobEnvironment) -> dict[str, int]:
    """Warns of them, and gives what the write's result says of them."""
    if not count:
        return {}
    env.warn(
        f"{count:,} value(s) in {target} would run as formulas in a spreadsheet, so each has a ' in front. "
        "For the exact text, pass escape_formulas=False."
    )
    return {"escaped_formulas": count}
