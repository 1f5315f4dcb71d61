"""Which of a folder's files are the one dataset that a write may replace."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from wayang_airflow.core.errors import DataError, StorageError
from wayang_airflow.storage.files.compression import format_suffix
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.stores.urls import name_of

if TYPE_CHECKING:
    from wayang_airflow.storage.files.formats.base import Format

# As Spark, Hadoop and Hive name their output, often with no suffix.
_ENGINES_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d+$")


def is_part(key: str) -> bool:
    """Whether an engine wrote it, under a name that it chose."""
    return bool(_ENGINES_PART.match(name_of(key)) or names.PartName.parse(key))


def check_replaceable(files: Mapping[str, File], folder: Location, format: Format, by_suffix: bool) -> None:
    """A slip of the path must not empty somebody's folder. `by_suffix` takes any file of the format."""
    real = os.path.join(os.path.realpath(folder.prefix), "")
    for path, file in files.items():
        if not all("=" in name for name in path.split("/")[:-1]):
            fault = "lies in a folder that is no partition, and so belongs to something else"
        elif not folder.store.remote and os.path.realpath(file.key) != real + path:
            fault = "is reached through a symbolic link"
        elif not _is_of_format(path, format, by_suffix):
            fault = f"is not a part of a {format.name} dataset"
        else:
            continue
        raise StorageError(
            f"Writing {folder.url} would delete {file.url}, which {fault}. Nothing was changed. "
            "Check the URL, or move that file away."
        )


def _is_of_format(path: str, format: Format, by_suffix: bool) -> bool:
    suffix = format_suffix(path)
    if suffix in format.suffixes:
        return by_suffix or is_part(path)
    return names.PartName.parse(path) is not None or (not suffix and is_part(path))


def check_dots_were_kept(
    new: Sequence[str], old: Sequence[str], partition: Callable[[str], str], folder: Location
) -> None:
    """Azure drops a final dot that is not escaped, so `Acme Inc` may hold older rows of `Acme Inc.`."""
    dotted = [path for path in new if "%2E/" in path]
    if not dotted or "abfs" not in folder.store.schemes:
        return
    held = set(map(partition, old))
    for path in dotted:
        twin = re.sub(r"\.*%2E/", "/", path)
        if partition(path) in held or partition(twin) in map(partition, new):
            continue
        for other in old:
            part = names.PartName.parse(other)
            if partition(other) == partition(twin) and not (part and part.write_id):
                raise DataError(
                    f"A new partition of {folder.url} ends in a dot, and an older one has that name without "
                    "it. Azure drops such dots, so it may hold the rows that are to be replaced. Nothing was "
                    'changed. Remove those rows from it, and then write this partition with mode="append".'
                ).about(path.rpartition("/")[0])
