"""Writes one file: it is staged under a hidden name beside the target, and then takes its place."""

from __future__ import annotations

import itertools
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from wayang_airflow.core.errors import StorageError
from wayang_airflow.plan.sinks import Writer
from wayang_airflow.storage.files.compression import compressing
from wayang_airflow.storage.files.folders.layout import Layout
from wayang_airflow.storage.files.folders.seen import Listed, is_same_file
from wayang_airflow.storage.files.formats.base import Format
from wayang_airflow.storage.files.formats.encoded import escaped_by, report_escaped
from wayang_airflow.storage.files.writing.pipeline import write_files
from wayang_airflow.storage.files.writing.resources import WriteResources
from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.stores.base import KeptOpen
from wayang_airflow.storage.stores.urls import hidden_beside, name_of
from wayang_airflow.storage.write import conflicts
from wayang_airflow.storage.write.digests import Digest, Tally
from wayang_airflow.storage.write.identity import RERUN_HINT, RunIdentity
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.storage.write.pieces import Piece, Removals
from wayang_airflow.storage.write.state import MemoryState, pack, unpack
from wayang_airflow.storage.write.target import FormerAppend, Target

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.expressions.nodes import Expr

_RECEIPT, _CLAIM = ".receipt", ".claim"
_WRITE = "write"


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
            summed = _Summed(stream, self.name)
            with (
                compressing(summed, self.name, self.resources.threads) as packed,  # type: ignore[arg-type]
                self.format.output_of(packed, self.layout) as output,
            ):
                encode = self.format.encoder(self.layout)
                write_files(batches, encode, lambda _: nullcontext(output), self.resources)
        return output.rows, escaped_by(output), summed.checksum


class FileTarget(Target):
    """A run leaves a receipt beside the file, which holds its state while the file is as it wrote it."""

    on_driver, fit, most_hashes = True, None, 0
    state: MemoryState

    def __init__(
        self,
        name: str,
        location: Location,
        format: Format,
        schema: pa.Schema,
        mode: WriteMode,
        env: JobEnvironment,
    ) -> None:
        self.name, self.key, self.write_id = name, f"{location.url}/", uuid.uuid4().hex[:12]
        self._store, self._key, self._mode, self._env = location.store, location.key, mode, env
        self._identity = RunIdentity.of(env)
        self._hidden = hidden_beside(self._key)
        self._staged = f"{self._hidden}{self._identity.tag}-{self.write_id}"
        staged = Location(self._store, self._staged)
        self.writer = FileWriter(
            staged, name_of(self._key), format, Layout(schema), WriteResources.of(env, format.piece_bytes)
        )
        self.local_files = not self._store.remote
        self._store.check_key(self._key)
        self._existing_folder = self._store.nearest_folder(self._key)
        self._own_claim: str | None = None
        self._adds = False
        if mode.name == "error" and self._store.stat(self._key) and not (env.run_key and self._listed()[1]):
            raise self._taken()

    def open(self) -> None:
        self._store.reserve_replacement(self._staged, self._key)

    def take(self, reports: Sequence[tuple[int, int, int]]) -> int:
        [(self._rows, self._escaped, self._checksum)] = reports
        return self._rows

    def look(self) -> bool:
        self._existing, self._receipts = self._listed()
        valid = None
        if self._mode.name == "error" and self._existing is not None and self._receipts:
            ending = f"-{self._existing.checksum():08x}{_RECEIPT}"
            valid = max((key for key in self._receipts if key.endswith(ending)), default=None)
        self._author = RunIdentity.parse(valid or "")
        content = self._store.get(valid) if valid else None  # one of version 1 is empty
        self.state = MemoryState(unpack(content, f"the receipt of {self.name}") if content else None)
        return True

    def _listed(self) -> tuple[File | None, list[str]]:
        self._beside = [file.key for file in self._store.list(self._hidden)]
        return self._store.stat(self._key), [key for key in self._beside if key.endswith(_RECEIPT)]

    def is_empty(self) -> bool:
        return self._existing is None

    def staged_pieces(self) -> list[Piece]:
        return []

    def staged_tally(self, columns: Sequence[str]) -> Tally:
        """The same rows in another order make another file, so its checksum is digest enough."""
        return Tally(0, digest=Digest(self._rows, self._checksum, self._checksum, self._checksum))

    @property
    def staged_files(self) -> int:
        return 1

    def own_pieces(self, write_id: str) -> list[Piece]:
        is_own = self._author is not None and write_id == (self.state.get(_WRITE) or self._author.tag)
        return [Piece(self._key, lambda _: ())] if is_own else []

    def former_pieces(self, write_id: str) -> list[Piece]:
        return []

    def mixed_pieces(
        self, columns: Sequence[str], partitions: Collection[str] | None, to_remove: bool
    ) -> Iterator[Piece]:
        return iter(())

    def former_appends(self, run_key: str, run: RunIdentity) -> list[FormerAppend]:
        found = (RunIdentity.parse(key) for key in self._receipts)
        return [
            FormerAppend(one.tag, one.order, None, 1)
            if one == self._author
            else FormerAppend(one.tag, one.order, 0, 0)
            for one in found
            if one is not None and one.run == run.run
        ]

    def check_is_own(self) -> None:
        if self._existing is not None and not self._identity.supersedes(self._author):
            raise self._taken()

    def would_differ(self, pieces: Sequence[Piece]) -> bool:
        return True

    def changes_since(self, seen: Mapping[str, Listed], where: Expr | None) -> None:
        for listed in seen.values():
            if listed.covers(self._key) and not is_same_file(listed.files.get(self._key), self._existing):
                raise conflicts.conflict(self.name)

    def prepare(self, adds: bool, removals: Removals) -> None:
        self._adds = adds
        if adds and self._mode.name == "error" and self._existing is not None and not removals:
            self.check_is_own()
            if self._rows and self._mode.rerun_choice(self._env.configuration) == "keep":
                raise self._taken()
            self._adds = bool(self._rows)

    def _taken(self) -> StorageError:
        return StorageError(f"{self.name} already exists. Pass overwrite=True to replace it. {RERUN_HINT}")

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
                    f"Another run is creating {self.name}. Pass overwrite=True to replace its file. "
                    f"If that run was killed, run it again, or delete {self._store.url(holder)}."
                )

    def commit(self) -> dict[str, Any] | None:
        if not self._adds:
            self.abort()
            return {}
        if self._mode.name == "error":
            self._claim()
        existing, receipts = self._listed()
        if receipts != self._receipts or not is_same_file(existing, self._existing):
            self._store.delete(filter(None, [self._own_claim]))
            self._own_claim = None
            return None
        receipt = f"{self._hidden}{self._identity.tag}-{self._checksum:08x}{_RECEIPT}"
        if self._identity.has_key:
            parts = {**self.state.parts, **self.state.changed, _WRITE: self.write_id}
            self._store.put(receipt, pack(parts) if self._mode.name == "error" else b"")
        self._store.move(self._staged, self._key)
        self._store.delete(key for key in self._beside if key != receipt and self._is_spent(key))
        return report_escaped(self._escaped, self.name, self._env)

    def _is_spent(self, key: str) -> bool:
        """Once the file is ours: any receipt or claim, and the drafts of our earlier attempts."""
        is_claim = _CLAIM in key.removeprefix(self._hidden)
        return key.endswith(_RECEIPT) or is_claim or self._identity.supersedes(RunIdentity.parse(key))

    def abort(self) -> None:
        self._store.delete([self._staged])
        if self._own_claim and self._store.stat(self._key) is not None:
            self._store.delete([self._own_claim])
        self._store.remove_empty_folders([self._staged], within=self._existing_folder)


class _Summed(KeptOpen):
    checksum = 0

    def write(self, data: bytes) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return super().write(data)
