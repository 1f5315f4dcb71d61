"""Tells an attempt's writes which files it has read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from wayang_airflow.storage.files.folders.dataset import is_part
from wayang_airflow.storage.files.folders.globs import Glob, is_glob
from wayang_airflow.storage.files.folders.log import look
from wayang_airflow.storage.stores import File, Location, Store
from wayang_airflow.storage.stores.urls import folder_of, hidden_beside
from wayang_airflow.storage.write import reads
from wayang_airflow.storage.write.identity import RunIdentity

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


@dataclass(frozen=True)
class Listed:
    """What a URL named, by key."""

    location: Location
    glob: Glob | None
    files: Mapping[str, File]

    def covers(self, key: str) -> bool:
        """Whether a file of this key would have been among them."""
        if self.glob is not None:
            return key.startswith(self.glob.prefix) and self.glob.matches(key)
        return key == self.location.key or key.startswith(self.location.prefix)


def note_listed(env: JobEnvironment, location: Location, files: Sequence[File], is_chosen: bool) -> None:
    """`is_chosen` is for a URL that may itself have come from a look into its folder."""
    store, by_key = location.store, {file.key: file for file in files}
    is_named = by_key.keys() == {location.key}
    is_literal = is_named or any(file.key.startswith(location.prefix) for file in files[:1])
    glob = None
    if not is_literal and is_glob(location.key):
        glob = Glob(location.key, store.nearest_folder(location.key))
    folder = Location(store, glob.folder if glob else location.prefix)
    place = folder.url
    folders = () if is_named else {folder_of(key) for key in by_key}
    reads.note_read(env, {place, *map(store.url, folders)})
    reads.note_seen(env, place, Listed(location, glob, by_key))
    # An engine names its files anew whenever it writes them again, so their going says nothing.
    urls = [store.url(key) for key in by_key if not is_part(key)]
    parent = folder_of(location.key)
    if not is_named:
        reads.note_inputs(env, place, urls)
        reads.note_state(env, place, partial(_state_of, folder))
    elif is_chosen:
        reads.note_inputs(env, store.url(parent), urls)
    else:
        reads.note_state(env, place, lambda _: _receipted_writes(location))
        if env.task is None or env.task.run.map_index < 0:  # a mapped task's files are dealt out anew
            reads.note_inputs(env, store.url(parent), urls, partial(_urls_in, store, parent))


def _state_of(folder: Location, part: str) -> Any:
    from wayang_airflow.storage.files.folders.ledger import FolderState

    return FolderState(look(folder.store, folder.prefix), folder).get(part)


def _urls_in(store: Store, folder: str) -> Iterator[str]:
    return (file.url for file in store.list_entering(folder, lambda _: False))


def _receipted_writes(location: Location) -> list[dict[str, str]]:
    """As a ledger would list them."""
    receipts = (RunIdentity.parse(file.key) for file in location.store.list(hidden_beside(location.key)))
    return [{"id": one.tag, "run": one.run, "attempt": one.order} for one in receipts if one is not None]


def is_same_file(a: File | None, b: File | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.size == b.size and (a.version == b.version or None in (a.version, b.version))
