"""Folders in which another program's log says which files count. The others hold deleted or repeated rows."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from urllib.parse import unquote

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.folders.log import list_if_allowed
from wayang_airflow.storage.stores import File, Location, Store
from wayang_airflow.storage.stores.urls import folder_of, name_of

_STREAM_LOG = "_spark_metadata/"
#: For each kind of table, the folder of its log, a name in that, and what to do.
_TABLES = {
    "a Delta table": ("_delta_log/", r".*", 'Use read_delta_table, or "format": "delta" in an operator.'),
    "an Iceberg table": ("metadata/", r"v?\d[\w-]*(\.gz)?\.metadata\.json(\.gz)?", "Use read_iceberg_table."),
    "a Hudi table": (".hoodie/", r"hoodie\.properties", "Export its rows with an engine that reads Hudi."),
    "a Paimon table": ("snapshot/", r"snapshot-\d+", "Export its rows with an engine that reads Paimon."),
}
_OF_A_TABLE = (".parquet", ".orc", ".avro")
_BATCH = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"_(started|committed)_(\d+)")


def counted_files(files: Sequence[File], listed: Collection[File], whole: str | None) -> list[File]:
    """Those of `files` that count. A table's data files are refused.

    `listed` has hidden files too, and has all that there are under the prefix `whole`.
    """
    if not files:
        return []
    store, folders = files[0].store, {folder_of(file.key) for file in files}
    of_tables = [file.key for file in files if file.key.endswith(_OF_A_TABLE)]
    found = _with_logs(store, {log for f in folders for log in _logs_of(f, bool(of_tables))}, listed, whole)
    if of_tables:
        refuse_tables(store, found, of_tables)
    kept = list(files)
    for root, entries in _by_root(found, _STREAM_LOG).items():
        written = _streamed(store, root + _STREAM_LOG, entries)
        kept = [
            file
            for file in kept
            if not file.key.startswith(root)
            or names.is_hidden(file.key[len(root) :])
            or name_of(file.key) in written
        ]
    return _committed(kept, listed)


def refuse_tables(store: Store, listed: Collection[File], keys: Sequence[str]) -> None:
    """Raises if one of these keys lies in a table that has its log among `listed`."""
    for root, kind, log, remedy in _tables(listed):
        if any(key.startswith(root) and not key.startswith(root + log) for key in keys):
            raise StorageError(
                f"{store.url(root)} is {kind}, so its files also hold rows that were deleted. {remedy}"
            )


def check_writable(folder: Location, listed: Collection[File]) -> None:
    """A write would break another program's log, or go unseen by it. `listed` has all within the folder."""
    found = _with_logs(folder.store, _logs_of(folder.prefix, True), listed, folder.prefix)
    owners = [(root, kind) for root, kind, _, _ in _tables(found)]
    owners += [(root, "the output of a stream of Spark's") for root in _by_root(found, _STREAM_LOG)]
    for root, kind in owners:
        if root.startswith(folder.prefix) or folder.prefix.startswith(root):
            raise StorageError(
                f"{folder.store.url(root)} is {kind}, whose log says which files count, so {folder.url} is "
                "no folder to write. Choose another, or use write_delta_table or write_iceberg_table."
            )


def _with_logs(store: Store, logs: set[str], listed: Collection[File], whole: str | None) -> list[File]:
    unlisted = {log for log in logs if whole is None or not log.startswith(whole)}
    return [
        *listed,
        *(file for some in store.each(lambda log: list_if_allowed(store, log), unlisted) for file in some),
    ]


def _tables(files: Collection[File]) -> Iterator[tuple[str, str, str, str]]:
    """The root, kind, log and remedy of each table that has a log among `files`."""
    for kind, (log, name, remedy) in _TABLES.items():
        for root, entries in _by_root(files, log).items():
            if any(re.fullmatch(name, entry) for entry in entries):
                yield root, kind, log, remedy


def _logs_of(folder: str, is_columnar: bool) -> set[str]:
    """Where the log of a folder of data files would be. Each is a request, so only the likely places."""
    root = (folder, *names.folders_above(folder))[-1]
    if not is_columnar:
        return {root + _STREAM_LOG}
    logs = {root + _STREAM_LOG, root + "_delta_log/", root + ".hoodie/"}
    if re.search(r"/[A-Za-z0-9]{2}/$", root):  # Delta's random prefixes
        logs.add(root[:-3] + "_delta_log/")
    return logs | {folder[: found.start()] + "metadata/" for found in re.finditer(r"(?<![^/])data/", folder)}


def _by_root(files: Iterable[File], log: str) -> dict[str, list[str]]:
    """For each folder that has a folder `log`, the names in that."""
    found: dict[str, list[str]] = {}
    for file in files:
        if log in file.key and f"/{folder_of(file.key)}".endswith(f"/{log}"):
            found.setdefault(folder_of(file.key)[: -len(log)], []).append(name_of(file.key))
    return found


def _streamed(store: Store, log: str, entries: Iterable[str]) -> set[str]:
    """The names of the files that a stream of Spark's committed. A compact entry sums up the earlier ones."""
    batches = {int(batch[1]): entry for entry in sorted(entries) if (batch := _BATCH.fullmatch(entry))}
    first = max((number for number, entry in batches.items() if entry.endswith(".compact")), default=0)
    keys = [log + entry for number, entry in batches.items() if number >= first]
    try:
        lines = [line for data in _contents(store, keys) for line in data.splitlines()[1:] if line]
        return {unquote(name_of(json.loads(line)["path"])) for line in lines}
    except (ValueError, KeyError, TypeError):
        raise StorageError(f"The log in {store.url(log)} is damaged. Restore it, or remove it.") from None


def _committed(files: list[File], listed: Iterable[File]) -> list[File]:
    """Databricks marks each write in each folder, and leaves replaced and unfinished files for a vacuum."""
    hidden = (file for file in listed if "/_" in file.key or file.key.startswith("_"))
    marks = [(file, mark) for file in hidden if (mark := _TRANSACTION.fullmatch(name_of(file.key)))]
    if not (marks and files):
        return files
    commits = [file.key for file, mark in marks if mark[1] == "committed"]
    unfinished = {mark[2] for _, mark in marks} - {mark[2] for _, mark in marks if mark[1] == "committed"}
    try:
        records = zip(commits, map(json.loads, _contents(files[0].store, commits)))
        removed = {folder_of(key) + name for key, record in records for name in record["removed"]}
    except (ValueError, KeyError, TypeError):
        raise StorageError(
            f"A _committed_ file beside {files[0].url} is damaged. Restore or remove it."
        ) from None
    return [
        file
        for file in files
        if file.key not in removed and not any(f"-tid-{n}-" in file.key for n in unfinished)
    ]


def _contents(store: Store, keys: Sequence[str]) -> Sequence[bytes]:
    return store.each(lambda key: store.file(key).content(), keys)
