"""Finds the data files that a URL names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from wayang_airflow.core.errors import NotFoundError
from wayang_airflow.storage.files.folders import log, names
from wayang_airflow.storage.files.folders.globs import Glob, is_glob
from wayang_airflow.storage.files.folders.other_logs import counted_files, refuse_tables
from wayang_airflow.storage.files.folders.seen import note_listed
from wayang_airflow.storage.stores import File, Location, Login, Store, locate
from wayang_airflow.storage.stores.urls import folder_of

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment


class DataFile(NamedTuple):
    file: File
    #: From the `key=value` folders below the URL.
    partition: names.Partition = ()
    #: Whether it was taken only for being in a folder, where files of other kinds may lie too.
    in_folder: bool = False
    #: The values of the `key=value` folders that a glob passed over. Its first file has them.
    siblings: names.Partition = ()


def find_files(
    urls: Sequence[str], env: JobEnvironment, conn_id: Login, missing_ok: bool, is_list: bool = False
) -> list[DataFile]:
    locations = [locate(url, env, conn_id) for url in urls]
    found = locations[0].store.each(_files_at, locations) if locations else []
    for location, files in zip(locations, found):
        if not files and not missing_ok:
            raise NotFoundError(
                f"No data file matches {location.url}. Check the path, "
                "or pass missing_ok=True if there may be none."
            )
        note_listed(env, location, [each.file for each in files], missing_ok or is_list)
    return [file for files in found for file in files]


def data_files(view: log.View, prefix: str) -> dict[str, File]:
    """By their paths within the folder."""
    start, keys = len(prefix), sorted(key for key in view.files if key.startswith(prefix))
    files = {path: view.files[key] for key in keys if not names.is_hidden(path := key[start:])}
    for folder in {folder_of(key[start:]) for key in keys}:
        for above in (folder[:end] for end, letter in enumerate(folder) if letter == "/"):
            if above in files and not files[above].size:  # some tools mark folders so
                del files[above]
    return files


def _files_at(location: Location) -> list[DataFile]:
    """A name is taken for a glob only when nothing has exactly that name."""
    store = location.store
    if store.remote and "*" in location.key:  # hardly a name, and the glob's listing tells that too
        matches, view = _matches(store, Glob(location.key))
        if not any(f"{key}/".startswith(location.prefix) for key in view.files):
            return matches
    file = store.stat(location.key)
    if file is not None and file.size:
        return [DataFile(file)]
    view = log.look(store, location.prefix)
    if files := data_files(view, location.prefix):
        counted = counted_files(list(files.values()), view.files.values(), location.prefix)
        start = len(location.prefix)
        return [DataFile(each, names.partition_of(each.key[start:]), True) for each in counted]
    refuse_tables(store, view.files.values(), [location.prefix])
    if file is not None:
        return [DataFile(file)]
    if view.files or not is_glob(location.key):
        return []
    return _matches(store, Glob(location.key, store.nearest_folder(location.key)))[0]


def _matches(store: Store, glob: Glob) -> tuple[list[DataFile], log.View]:
    """With the listing that they were found in."""
    folders: set[str] = set()

    def enter(folder: str) -> bool:
        folders.add(folder)
        return glob.may_hold_matches(folder)

    view = log.look(store, glob.prefix, enter)
    found = [
        file for key, file in sorted(view.files.items()) if key.startswith(glob.prefix) and glob.matches(key)
    ]
    found = counted_files(found, view.files.values(), glob.prefix if store.remote else None)
    files = [DataFile(each, names.partition_of(each.key[len(glob.folder) :])) for each in found]
    if not any(each.partition for each in files):
        return files, view
    # zip=1* may pass over zip=00501. Only for whole numbers is that worth listing the other partitions.
    column, _, start = glob.prefix[len(glob.folder) :].partition("=")
    is_narrowed = start and all(
        (value or "").isdecimal() for each in files for _, value in each.partition[:1]
    )
    others = store.list_entering(f"{glob.folder}{column}=", enter) if is_narrowed else view.files.values()
    folders.update(file.key.rpartition("/")[0] for file in others)
    siblings = {pair for folder in folders for pair in names.partition_of(folder[len(glob.folder) :] + "/")}
    return [files[0]._replace(siblings=tuple(siblings)), *files[1:]], view
