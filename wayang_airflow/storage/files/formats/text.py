"""Lines of text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from wayang_airflow.core.errors import DataError
from wayang_airflow.core.intervals import Interval
from wayang_airflow.plan.sources import OpenSource, Split
from wayang_airflow.storage.files.formats.base import OpenWhole, Output
from wayang_airflow.storage.files.formats.encoded import Encoded, EncodedFormat, EncodedOutput, encode_batches
from wayang_airflow.storage.files.text import lines
from wayang_airflow.storage.files.text.encodings import (
    Transcoder,
    checked_encoding,
    invalid_utf8_at,
    not_encoded,
)
from wayang_airflow.storage.files.text.lines import Span, TextFile

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource


_FILES_CHECKED = 16


@dataclass(frozen=True)
class Text(EncodedFormat):
    name = "text"
    suffixes = (".txt",)
    needs_layout = False

    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", checked_encoding(self.encoding))

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        import pyarrow as pa

        from wayang_airflow.types.elements import Scalar

        texts = [TextFile(each.file, self.encoding, lines.Limits.of(env.configuration)) for each in files]
        if doubt := next(filter(None, map(TextFile.doubt_about_encoding, texts[:_FILES_CHECKED])), None):
            env.warn(doubt)
        count, exact = lines.estimate_lines(texts)
        rows = Interval.of_exactly(count) if exact else Interval(count / 2, count * 2, 0.9)
        splits = [split for text in texts for split in _splits(text)]
        return OpenWhole(source.target, Scalar(pa.string()), files, splits, rows)

    @contextmanager
    def output(self, stream: IO[bytes], schema: pa.Schema) -> Iterator[Output]:
        yield EncodedOutput(stream, Transcoder(self.encoding))

    def encoder(self, layout: Layout) -> Callable[[pa.Table], Encoded]:
        return partial(encode_batches, _joined_lines)


def _joined_lines(batch: pa.RecordBatch) -> pa.Buffer:
    import pyarrow.compute as pc

    from wayang_airflow.storage.files.columns.arrays import joined_bytes, text

    if batch.column(0).null_count:
        raise DataError("A line of text cannot be None. Make formatter_udf return text.")
    return joined_bytes(pc.binary_join_element_wise(batch.column(0), text(""), text("\n")))


def _splits(text: TextFile) -> list[Split]:
    size = text.file.size
    if size <= lines.SPLIT_BYTES or not text.is_plain():
        return [_LineSplit(text, None, size)]
    return [_LineSplit(text, span, span.end - span.start) for span in lines.even_spans(size)]


@dataclass(frozen=True)
class _LineSplit(Split):
    text: TextFile
    #: None for the whole file.
    span: Span | None
    size: int = 0

    def read(self) -> Iterator[pa.RecordBatch]:
        import pyarrow as pa

        from wayang_airflow.storage.files.columns.arrays import split_lines
        from wayang_airflow.types.elements import Scalar

        text = self.text if self.span is None else self.text.within(self.span)
        offset, schema = 0, Scalar(pa.string()).schema
        for block in text.blocks():
            if (wrong := invalid_utf8_at(block)) is not None:
                raise DataError(f"{text.place(offset + wrong)}: {not_encoded('utf-8')}")
            offset += len(block)
            yield pa.RecordBatch.from_arrays([split_lines(block)], schema=schema)
