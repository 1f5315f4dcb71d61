"""Which files of a state only its discarded versions need."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from wayang_airflow.storage.stores import File, Location
from wayang_airflow.storage.write.state import Root, root_file


class StateFiles:
    """The roots that a folder holds. Make it before loading the table, as writers save theirs first."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._parts = folder.store.list(f"{folder.prefix}part-")
        files = folder.store.list(f"{folder.prefix}root-")
        contents = zip(files, folder.store.get_many(file.key for file in files))
        roots = {file: Root.decode(data, file.url) for file, data in contents if data is not None}
        self._roots = {root.name: root for root in roots.values()}
        #: The file of each root, by its name.
        self.listed: dict[int, File] = {root.name: file for file, root in roots.items()}

    def catch_up(self, needed: Collection[int], newest: Root) -> None:
        """Learn of the roots that were committed since the listing, which need the older ones' files."""
        files = [self._folder / root_file(name) for name in needed if name and name not in self._roots]
        contents = zip(files, self._folder.store.get_many(file.key for file in files))
        roots = [Root.decode(data, file.url) for file, data in contents if data is not None]
        self._roots.update((root.name, root) for root in (*roots, newest) if root.name)

    def children_of(self, name: int) -> set[int]:
        return {root.name for root in self._roots.values() if root.parent == name}

    def kin_of(self, names: Iterable[int]) -> set[int]:
        """The roots that parents and children link with these. Any others may be another table's."""
        links: dict[int, set[int]] = {}
        for root in self._roots.values():
            if root.parent:
                links.setdefault(root.name, set()).add(root.parent)
                links.setdefault(root.parent, set()).add(root.name)
        kin, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in kin:
                kin.add(name)
                pending += links.get(name, ())
        return kin & self.listed.keys()

    def only_for(self, going: Collection[int]) -> list[Location]:
        """These roots, with the parts and attachments that no other needs."""
        gone = [self._roots[name] for name in going]
        staying = {name: root for name, root in self._roots.items() if name not in going}
        names = _parts_of(gone) - _parts_of(staying.values())
        names |= self._attachments_without(staying)
        return [self._folder / name for name in (*names, *map(root_file, going))]

    def parts_without_root(self) -> Sequence[File]:
        named = _parts_of(self._roots.values())
        return [file for file in self._parts if file.key.removeprefix(self._folder.prefix) not in named]

    def _attachments_without(self, staying: dict[int, Root]) -> set[str]:
        """A root notes only those that came and went with it. One that no root mentions stays."""
        came: dict[str, int] = {}
        for root in sorted(self._roots.values(), key=lambda root: root.position, reverse=True):
            came.update(dict.fromkeys(root.attached, root.position))
        unused = {*came, *(name for root in self._roots.values() for name in root.detached)}
        unused -= {name for root in staying.values() for name in root.attached}
        for first in (root for root in staying.values() if root.parent not in staying):
            line = list(self._line(first))
            is_held: dict[str, bool] = {}
            for root in reversed(line):
                is_held |= dict.fromkeys(root.detached, False) | dict.fromkeys(root.attached, True)
            # One that came before the line's known start may have come to it.
            start = line[-1].position
            unused = {name for name in unused if not is_held.get(name, came.get(name, -1) < start)}
        return unused

    def _line(self, root: Root | None) -> Iterator[Root]:
        while root is not None:
            yield root
            root = self._roots.get(root.parent)


def _parts_of(roots: Iterable[Root]) -> set[str]:
    return {file for root in roots for file in root.files.values()}
