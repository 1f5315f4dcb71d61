"""Where a folder names its state: in the name of an empty file, which its commit record makes."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.folders.log import View, look
from wayang_airflow.storage.files.folders.names import PartName
from wayang_airflow.storage.stores import Location
from wayang_airflow.storage.write.identity import RunIdentity
from wayang_airflow.storage.write.races import Overtaken
from wayang_airflow.storage.write.state import FOLDER, FileState, MissingState, read_root
from wayang_airflow.storage.write.target import FormerAppend


def root_marks(view: View, folder: Location) -> list[str]:
    """One, or none before the first run with a key."""
    return [key[len(folder.prefix) :] for key in view.files if key.startswith(folder.prefix + names.ROOT)]


class FolderState(FileState):
    """Each commit deletes the files of the state before it, which a reader of that may then miss."""

    def __init__(self, view: View, folder: Location) -> None:
        name = max((int(mark.removeprefix(names.ROOT)) for mark in root_marks(view, folder)), default=0)
        super().__init__(folder / FOLDER, functools.partial(read_root, folder / FOLDER, name))
        self._numbers, self._target = view.numbers, folder

    def is_outdated(self) -> bool:
        return look(self._target.store, self._target.prefix).numbers != self._numbers

    def _load(self, name: str) -> Any:
        try:
            return super()._load(name)
        except MissingState:
            if self.is_outdated():
                raise Overtaken(f"Other writers kept committing to {self._target.url}.") from None
            raise


def former_appends(
    view: View, folder: Location, run: RunIdentity, parts: Iterable[PartName]
) -> list[FormerAppend]:
    """From the names of the live `parts`, and from version 1's empty file for each run, which counts them."""
    live = Counter(part.identity for part in parts if part.identity.run == run.run)
    found = {
        identity: FormerAppend(identity.tag, identity.order, None, files) for identity, files in live.items()
    }
    start = f"{folder.prefix}{names.RUNS}w1-{run.run}-"
    for key in (key for key in view.files if key.startswith(start)):
        if (identity := RunIdentity.parse(key)) and (match := re.search(r"-\d+-(\d+)$", key)):
            # A later overwrite counted a run's files down to 0, though it may have brought their rows again.
            files = max(int(match[1]), live[identity]) or None
            found[identity] = FormerAppend(identity.tag, identity.order, None, files)
    return list(found.values())
