"""Parquet."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Literal, get_args

from wayang_airflow.core.errors import PlanError, suggest
from wayang_airflow.storage.files.formats.base import Format, Output

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.plan.sources import OpenSource
    from wayang_airflow.storage.files.folders.layout import Layout
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource
    from wayang_airflow.storage.files.writing.parquet import ParquetEncoder
    from wayang_airflow.storage.stores import File

ParquetCodec = Literal["snappy", "zstd", "gzip", "none"]
_CODECS = get_args(ParquetCodec)


@dataclass(frozen=True)
class Parquet(Format):
    name = "Parquet"
    suffixes = (".parquet", ".parq", ".pq")
    needs_layout = False

    compression: ParquetCodec = "snappy"

    def __post_init__(self) -> None:
        if self.compression not in _CODECS:
            wrong = str(self.compression)
            raise PlanError(f'Parquet has no compression "{wrong}". {suggest(wrong, _CODECS)}')

    def open(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> OpenSource:
        from wayang_airflow.storage.files.formats.parquet.scan import OpenParquet

        return OpenParquet(source, files, env)

    def output(self, stream: IO[bytes], schema: pa.Schema) -> AbstractContextManager[Output]:
        from wayang_airflow.storage.files.folders.layout import Layout

        return self.output_of(stream, Layout(schema))

    def output_of(self, stream: IO[bytes], layout: Layout) -> AbstractContextManager[Output]:
        from wayang_airflow.storage.files.writing.parquet import parquet_output

        return parquet_output(stream, self.encoder(layout))

    def encoder(self, layout: Layout) -> ParquetEncoder:
        from wayang_airflow.storage.files.folders.layout import METADATA_KEY
        from wayang_airflow.storage.files.writing.parquet import ParquetEncoder

        schema = layout.stored
        if layout.partition_by:
            schema = schema.with_metadata({METADATA_KEY: layout.encoded})
        return ParquetEncoder(schema, self.compression)

    def stated_schema(self, file: File) -> pa.Schema | None:
        from wayang_airflow.storage.files.parquet.file import ParquetFile

        return ParquetFile(file).schema
