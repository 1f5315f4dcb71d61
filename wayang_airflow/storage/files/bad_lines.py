"""Lines that cannot be read: an error, or set aside where the user asked."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.storage.files.arrays import one_value
from wayang_airflow.storage.files.compression import CHUNK_BYTES
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.sinks import TextFileSink
from wayang_airflow.storage.stores import locate, parse_url
from wayang_airflow.types.elements import Scalar

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

_QUOTED_LETTERS = 60


@dataclass(frozen=True, order=True)
class BadLine:
    url: str
    line: int
    text: bytes
    #: The cause and the remedy, in whole sentences but for the first capital.
    reason: str

    def __str__(self) -> str:
        return f"{self.url}, line {self.line}: {self.reason}"

    def error(self) -> DataError:
        return DataError(f"{self} To set such lines aside, pass bad_lines=url.")


def shortened(value: str) -> str:
    return value if len(value) <= _QUOTED_LETTERS else value[:_QUOTED_LETTERS] + "..."


class BadLinesFile:
    """Gathers lines while a job is planned, and replaces its file once the job has run."""

    def __init__(self, sink: TextFileSink, env: JobEnvironment) -> None:
        self._sink, self._env = sink, env
        self.target = sink.target
        descriptor, self._spool = tempfile.mkstemp(dir=env.scratch_directory())
        os.close(descriptor)
        env.before_commits.append(self._publish)

    @classmethod
    def of(cls, url: str, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> BadLinesFile:
        """Sources that name one URL share it."""
        parsed = parse_url(url)
        same_store = any(parse_url(each).scheme == parsed.scheme for each in source.urls)
        conn_id = source.conn_id if same_store and not parsed.conn_id else None
        location = locate(url, env, conn_id)
        folders = [(read := locate(each, env, source.conn_id)).store.url(read.prefix) for each in source.urls]
        within = [location.url.removeprefix(f) for f in folders if location.url.startswith(f)]
        as_folder = location.store.url(location.prefix)
        if not all(map(names.is_hidden, within)) or any(
            f"{each.file.url}/".startswith(as_folder) for each in files
        ):
            raise PlanError(f"bad_lines={location.url} lies among the files that are read. Put it elsewhere.")
        sink = TextFileSink(url, conn_id=conn_id if isinstance(conn_id, str) else None)
        return env.job_resources.get(("bad lines", location.url), lambda: cls(sink, env))

    def add(self, lines: Sequence[BadLine]) -> None:
        with open(self._spool, "ab") as spool:
            spool.writelines(line.text.rstrip(b"\r\n") + b"\n" for line in lines)

    def _publish(self) -> None:
        write = self._sink.begin(self._env, Scalar(pa.string()).schema)
        try:
            write.prepare([write.writer.write(self._batches())])
            write.commit()
        except BaseException:
            write.abort()
            raise

    def _batches(self) -> Iterator[pa.RecordBatch]:
        with open(self._spool, "rb") as spool:
            while lines := spool.readlines(CHUNK_BYTES):
                yield pa.RecordBatch.from_arrays([one_value(b"".join(lines)[:-1], pa.string())], ["value"])
