"""JSON Lines, and arrays of objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from wayang_airflow.core.errors import PlanError
from wayang_airflow.storage.files.formats.base import Output
from wayang_airflow.storage.files.formats.encoded import Encoded, EncodedFormat, EncodedOutput, encode_batches
from wayang_airflow.storage.files.text.encodings import checked_encoding

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.plan.sources import OpenSource
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource


@dataclass(frozen=True)
class Json(EncodedFormat):
    name = "JSON"
    suffixes = (".json", ".jsonl", ".ndjson")
    omits_nulls = True

    encoding: str = "utf-8"
    #: The key whose array holds the records, with dots if it is nested.
    records: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", checked_encoding(self.encoding))
        if self.records is not None and not (isinstance(self.records, str) and self.records):
            raise PlanError(f'records must name a key, as "results" does, not {self.records!r}.')

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.files.formats.json.scan import OpenJson

        return OpenJson.of(self, source, files, env)

    def _can_hold(self, arrow: pa.DataType) -> bool:
        from wayang_airflow.storage.files.formats.json.writing import can_hold

        return can_hold(arrow)

    @contextmanager
    def output(self, stream: IO[bytes], schema: pa.Schema) -> Iterator[Output]:
        yield EncodedOutput(stream)

    def encoder(self, layout: Layout) -> Callable[[pa.Table], Encoded]:
        from wayang_airflow.storage.files.formats.json.writing import json_lines

        return partial(encode_batches, json_lines)
