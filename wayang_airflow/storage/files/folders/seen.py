"""Tells an attempt's writes which files it has read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wayang_airflow.storage.files.folders.dataset import is_part
from wayang_airflow.storage.files.folders.globs import Glob, is_glob
from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.write import reads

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
    store, is_named = location.store, [file.key for file in files] == [location.key]
    is_literal = is_named or any(file.key.startswith(location.prefix) for file in files[:1])
    glob = (
        None
        if is_literal or not is_glob(location.key)
        else Glob(location.key, store.nearest_folder(location.key))
    )
    place = store.url(glob.folder if glob else location.prefix)
    reads.note_read(env, {place, *(file.url.rpartition("/")[0] + "/" for file in files if not is_named)})
    reads.note_seen(env, place, Listed(location, glob, {file.key: file for file in files}))
    if is_chosen or not is_named:
        folder = location.url.rpartition("/")[0] + "/" if is_named else place
        # An engine names its files anew whenever it writes them again, so their going says nothing.
        reads.note_inputs(env, folder, (file.url for file in files if not is_part(file.key)))


def is_same_file(a: File | None, b: File | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.size == b.size and (a.version == b.version or None in (a.version, b.version))
