"""Writes one file: it is staged under a hidden name beside the target, and then takes its place."""

from __future__ import annotations

import hashlib
import itertools
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.errors import StorageError
from wayang_airflow.plan.sinks import PendingWrite, Writer
from wayang_airflow.storage.files.compression import compressing
from wayang_airflow.storage.files.folders.layout import Layout
from wayang_airflow.storage.files.formats.base import Format, escaped_by, report_escaped
from wayang_airflow.storage.files.writing.pipeline import write_files
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.stores.local import LocalStore
from wayang_airflow.storage.write.identity import RERUN_HINT, RunIdentity, log_replaced

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.sinks import FileSink

_CHECKSUM_BYTES = 32 << 20
_RECEIPT, _CLAIM = ".receipt", ".claim"


@dataclass(frozen=True)
class FileWriter(Writer):
    staged: Location
    name: str
    format: Format
    layout: Layout
    resources: WriteResources

    def write(self, batches: Iterable[pa.RecordBatch]) -> tuple[int, int, int]:
        """Reports the rows, the escaped formulas and the file's checksum."""
        with self.staged.store.open_output(self.staged.key) as stream:
            summed = _Summed(stream)
            with (
                compressing(summed, self.name) as packed,  # type: ignore[arg-type]
                self.format.output_of(packed, self.layout) as output,
            ):
                encode = self.format.encoder(self.layout)
                write_files(batches, encode, lambda _: nullcontext(output), self.resources)
        return output.rows, escaped_by(output), summed.checksum


class FileWrite(PendingWrite):
    """A run leaves an empty receipt beside the file: its rerun may replace it, and an older attempt not."""

    on_driver = True
    _own_claim: str | None = None

    def __init__(self, sink: FileSink, location: Location, schema: pa.Schema, env: JobEnvironment) -> None:
        self._sink, self._env = sink, env
        self._store, self._key = location.store, location.key
        self._identity = RunIdentity.of(env)
        name = self._key.rpartition("/")[2]
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:12]
        self._hidden = f"{self._key.removesuffix(name)}.wayang-{digest}-"
        self._staged = f"{self._hidden}{self._identity.tag}-{uuid.uuid4().hex[:12]}"
        self.writer = FileWriter(
            Location(self._store, self._staged), name, sink.format, Layout(schema), WriteResources.of(env)
        )
        self.local_files = not self._store.remote
        self._store.check_key(self._key)
        self._existing_folder = self._store.nearest_folder(self._key)
        self._check()
        if isinstance(self._store, LocalStore):
            self._store.reserve_replacement(self._staged, self._key)

    def _check(self) -> None:
        self._beside = [file.key for file in self._store.list(self._hidden)]
        receipts = [key for key in self._beside if key.endswith(_RECEIPT)]
        if any((other := RunIdentity.parse(key)) and other.supersedes(self._identity) for key in receipts):
            raise StorageError(
                f"A newer attempt of this run has already written {self._sink.target}, "
                "so this one changes nothing."
            )
        existing = self._store.stat(self._key) if self._sink.mode == "error" else None
        own = tuple(key for key in receipts if self._identity.supersedes(RunIdentity.parse(key)))
        if existing is not None and not (own and _is_receipted(existing, own)):
            raise StorageError(
                f"{self._sink.target} already exists. Pass overwrite=True to replace it. {RERUN_HINT}"
            )
        self._replaces_earlier = bool(own)

    def _claim(self) -> None:
        """Of the runs that find no file, only one may publish. A claim holds while its staged file is there.

        A dead claim is passed over and not removed, as two runs could both think that they had removed it.
        """
        for number in itertools.count():
            claim = f"{self._hidden}{number}{_CLAIM}"
            if self._store.create(claim, self._staged.removeprefix(self._hidden).encode()):
                self._own_claim = claim
                return
            holder = self._hidden + (self._store.get(claim) or b"").decode()
            if self._identity.supersedes(RunIdentity.parse(holder)):
                self._store.delete([holder])
            elif self._store.stat(holder) is not None:
                raise StorageError(
                    f"Another run is creating {self._sink.target}. Pass overwrite=True to replace its file. "
                    f"If that run was killed, run it again, or delete {self._store.url(holder)}."
                )

    def prepare(self, reports: Sequence[tuple[int, int, int]]) -> None:
        [(self._rows, self._escaped, self._checksum)] = reports
        self._check()

    def commit(self) -> dict[str, Any]:
        self._env.cancellation.check()
        if self._sink.mode == "error":
            self._claim()
        self._check()
        receipt = f"{self._hidden}{self._identity.tag}-{self._checksum:08x}{_RECEIPT}"
        if self._identity.has_key:
            self._store.put(receipt, b"")
        self._store.move(self._staged, self._key)
        log_replaced(self._sink.target, int(self._replaces_earlier), "file")
        self._store.delete(
            key
            for key in self._beside
            if key != receipt
            and (
                key.endswith(_RECEIPT)
                or _CLAIM in key[len(self._hidden) :]
                or self._identity.supersedes(RunIdentity.parse(key))
            )
        )
        escaped = report_escaped(self._escaped, self._sink.target, self._env)
        return {"target": self._sink.target, "rows": self._rows, **escaped}

    def abort(self) -> None:
        self._store.delete([self._staged])
        if self._own_claim and self._store.stat(self._key) is not None:
            self._store.delete([self._own_claim])
        self._store.remove_empty_folders([self._staged], within=self._existing_folder)


def _is_receipted(file: File, receipts: tuple[str, ...]) -> bool:
    checksum = 0
    for start in range(0, file.size, _CHECKSUM_BYTES):
        checksum = zlib.crc32(file.read(start, _CHECKSUM_BYTES), checksum)
    return any(key.endswith(f"-{checksum:08x}{_RECEIPT}") for key in receipts)


class _Summed:
    closed = False

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.tell, self.flush, self.close = stream.tell, stream.flush, stream.close
        self.checksum = 0

    def write(self, data: bytes) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._stream.write(data)
