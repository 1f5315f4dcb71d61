"""A folder's commit log.

A commit is the creation of the next numbered record, which lists the files that come and go. Then the files
are moved and removed, and the record is emptied. Readers follow a record that is not yet empty, and the next
writer finishes it, so a writer may die at any step.
"""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.stores import File, MissingFile, Store
from wayang_airflow.storage.stores.failures import Forbidden
from wayang_airflow.storage.stores.urls import folder_of

if TYPE_CHECKING:
    import pyarrow as pa

VERSION = 1
_RECORDS_KEPT = 4
_LOOKS = 20
_RECORD = re.compile(rf"(.*/|){names.LOG}(\d{{12}})", re.DOTALL)


@dataclass(frozen=True)
class CommitRecord:
    """Paths are relative to the folder."""

    #: Each new file, and where it is staged.
    moves: dict[str, str]
    removals: list[str]
    #: Empty files to make.
    marks: list[str]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def encode(self) -> bytes:
        return json.dumps({"version": VERSION, **asdict(self)}).encode()

    @classmethod
    def decode(cls, data: bytes, url: str) -> CommitRecord:
        try:
            fields = json.loads(data)
            if fields["version"] != VERSION:
                raise StorageError(f"{url} was written by a newer wayang-airflow. Upgrade this one.")
            record = cls(dict(fields["moves"]), [*fields["removals"]], [*fields["marks"]], fields["id"])
            for path in (*record.moves, *record.moves.values(), *record.removals, *record.marks):
                if path.startswith("/") or ".." in path.split("/"):
                    raise ValueError(path)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise StorageError(
                f"The commit record {url} is damaged. Delete it, and write the folder again."
            ) from None
        return record


@dataclass(frozen=True)
class MovingFile(File):
    """A file of an unfinished commit: still staged, or by now at its key."""

    staged: str = ""

    def read(self, start: int, length: int) -> bytes:
        try:
            return File(self.store, self.staged, self.size).read(start, length)
        except MissingFile:
            return super().read(start, length)

    def open(self) -> pa.NativeFile:
        return Store.open_input(self.store, self)


@dataclass
class View:
    """Every file under a prefix, hidden ones too, as it is once all commits so far are finished."""

    files: dict[str, File]
    #: The number of the last record, for each folder with a log.
    numbers: dict[str, int] = field(default_factory=dict)
    unfinished: dict[str, CommitRecord] = field(default_factory=dict)

    def under(self, prefix: str) -> list[File]:
        return [file for key, file in self.files.items() if key.startswith(prefix)]


def look(store: Store, prefix: str, enter: Callable[[str], bool] = bool) -> View:
    """A listing takes time, and may catch half a commit. Two that agree did not."""
    last = None
    for _ in range(_LOOKS):
        view = _look_once(store, prefix, enter)
        if view is None:
            continue
        if not (view.numbers or any(map(names.PartName.parse, view.files))):  # none of our writers' folders
            return view
        state = view.numbers, {key for key in view.files if names.PRIVATE not in key or names.RUNS in key}
        if state == last:
            return view
        last = state
    raise StorageError(f"{store.url(prefix)} kept changing while it was listed. Run the job again.")


def _look_once(store: Store, prefix: str, enter: Callable[[str], bool]) -> View | None:
    view = View({file.key: file for file in store.list_entering(prefix, enter)})
    latest = {}
    for file in (*view.files.values(), *_logs_above(store, prefix)):
        if names.LOG in file.key and (match := _RECORD.fullmatch(file.key)):
            view.numbers[match[1]], latest[match[1]] = int(match[2]), file
    for folder, file in latest.items():
        if file.size:
            data = store.get(file.key)
            if not data:  # finished since it was listed
                return None
            view.unfinished[folder] = CommitRecord.decode(data, file.url)
            _follow(view, store, prefix, folder)
    return view


def _logs_above(store: Store, prefix: str) -> list[File]:
    folder = folder_of(prefix)
    above = [each for each in (folder, *names.folders_above(folder)) if each != prefix]
    return [file for each in above for file in list_if_allowed(store, each + names.LOG)]


def list_if_allowed(store: Store, prefix: str) -> Sequence[File]:
    """For a log outside the folder that is read. A reader's rights may end at its own partition."""
    try:
        return store.list(prefix)
    except Forbidden:
        return ()


def _follow(view: View, store: Store, prefix: str, folder: str) -> None:
    record = view.unfinished[folder]
    for path in record.removals:
        view.files.pop(folder + path, None)
    view.files.update((folder + path, File(store, folder + path, 0)) for path in record.marks)
    for path, staged in record.moves.items():
        key = folder + path
        if key.startswith(prefix) and key not in view.files:
            file = view.files.get(folder + staged) or store.stat(folder + staged) or store.file(key)
            view.files[key] = MovingFile(store, key, file.size, None, folder + staged)


def claim(store: Store, folder: str, number: int, record: CommitRecord) -> bool:
    """Commit `record`, unless another commit took this number first."""
    key, data = _key(folder, number), record.encode()
    try:
        created = store.create(key, data)
    except StorageError:
        # Whoever finishes a commit clears away the drafts of records that came too late, perhaps ours.
        # A listing that several commits overtake may miss all their records, so it takes two.
        if all(_last_number(store, folder) < number for _ in range(2)):
            raise
        created = store.get(key) == data
    if not created:
        # With the reply lost, another writer may already have finished and emptied our own record.
        return _was_published(store, folder, record)
    # Old records are removed, so a very late writer can find its number free. Nobody went past a true one
    # without emptying it.
    if _last_number(store, folder) > number:
        left = store.get(key)
        if left == data:
            store.delete([key])
        return left == b"" or _was_published(store, folder, record)
    return True


def _was_published(store: Store, folder: str, record: CommitRecord) -> bool:
    witness = next(iter([*record.moves, *record.marks]), None)
    return witness is not None and store.stat(folder + witness) is not None


def finish(store: Store, view: View, folder: str, number: int, record: CommitRecord) -> None:
    """Carry out a committed record. Any number of writers may do so at once, or again."""
    key = _key(folder, number)

    def publish(path: str) -> None:
        try:
            # An object store has no move, and its staged files are quicker to delete together.
            (store.copy if store.remote else store.move)(folder + record.moves[path], folder + path)
        except MissingFile:
            if store.stat(folder + path) is None and store.get(key):
                raise StorageError(
                    f"The commit {store.url(key)} cannot be finished: its file {record.moves[path]} was "
                    "deleted. Delete that record, and write the folder again."
                ) from None

    store.each(publish, record.moves)
    store.put_many({folder + path: b"" for path in record.marks})
    gone = [folder + path for path in (*record.removals, *record.moves.values())]
    store.delete(gone)
    try:
        store.put(key, b"")
    except StorageError:
        # Another writer may have emptied it first, and cleared away the draft with which we would have.
        if store.get(key):
            raise
    store.delete(file.key for file in view.under(folder + names.LOG) if _is_spent(file.key, number))
    store.remove_empty_folders(gone, within=folder)


def finish_all(store: Store, view: View) -> None:
    """Other engines miss the rows of a commit that a dead writer left, so even an idle write does this."""
    for folder, record in view.unfinished.items():
        finish(store, view, folder, view.numbers[folder], record)


def _key(folder: str, number: int) -> str:
    return f"{folder}{names.LOG}{number:012d}"


def _last_number(store: Store, folder: str) -> int:
    records = (_RECORD.fullmatch(file.key) for file in store.list(folder + names.LOG))
    return max((int(match[2]) for match in records if match), default=0)


def _is_spent(key: str, finished: int) -> bool:
    """An old record, or the hidden draft of one whose number is taken, as a killed writer leaves it."""
    match = re.search(r"/(\.?)(\d{12})[^/]*$", key)
    return match is not None and int(match[2]) <= finished - (0 if match[1] else _RECORDS_KEPT)
