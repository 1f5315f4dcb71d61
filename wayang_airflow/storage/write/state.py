"""What we keep with a target beside its rows. It changes in the same commit as they do."""

from __future__ import annotations

import gzip
import json
import secrets
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores import Location

VERSION = 2
FOLDER = "_wayang/state"
# The newest parts lie within the root, up to this many bytes of JSON.
_INLINE_BYTES = 32_000


class MissingState(StorageError):
    """A file that a commit names as its state is gone."""


class State(ABC):
    """Named parts of JSON, and immutable attachments, as of one version of a target."""

    #: Whether some part has ever gone missing, so that an absent one proves nothing.
    has_gaps: bool = False

    def __init__(self) -> None:
        #: What the next commit stores. None removes.
        self.changed: dict[str, Any] = {}
        self.attached: dict[str, bytes | None] = {}

    def get(self, name: str) -> Any:
        """None if it was never put. Raises MissingState if it may have been."""
        return self.changed[name] if name in self.changed else self._load(name)

    def get_many(self, names: Sequence[str]) -> Sequence[Any]:
        return [self.get(name) for name in names]

    def put(self, name: str, value: Any) -> None:
        self.changed[name] = value

    def forget_missing(self, name: str) -> None:
        """Go on without a part that `get` found missing."""
        self.has_gaps, self.changed[name] = True, None

    @abstractmethod
    def _load(self, name: str) -> Any: ...

    @abstractmethod
    def attachment(self, name: str) -> bytes | None: ...


class MemoryState(State):
    """With its parts at hand and no attachments. With none, it is that of a target which does not exist."""

    def __init__(self, parts: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.parts = parts or {}

    def _load(self, name: str) -> Any:
        return self.parts.get(name)

    def attachment(self, name: str) -> None:
        return None


@dataclass(frozen=True)
class Root:
    """One version of a state that lies in files. Its name is a number, which is all that Delta can note."""

    name: int = 0
    parent: int = 0
    #: The place of its commit in the target's history.
    position: int = -1
    #: Small parts, the most recently changed last.
    inline: dict[str, Any] = field(default_factory=dict)
    #: The file of each other part.
    files: dict[str, str] = field(default_factory=dict)
    has_gaps: bool = False
    #: The attachments that came and went with it. Upkeep goes by these.
    attached: list[str] = field(default_factory=list)
    detached: list[str] = field(default_factory=list)

    def encode(self) -> bytes:
        return pack(asdict(self))

    @classmethod
    def decode(cls, data: bytes, place: str) -> Root:
        return cls(**unpack(data, place))


def read_root(folder: Location, name: int) -> Root:
    return Root.decode(_read(folder / root_file(name)), folder.url) if name else Root()


def root_file(name: int) -> str:
    return f"root-{name:016x}"


class FileState(State):
    """A state in immutable files, whose root a commit names. So it rolls back with the rows."""

    def __init__(self, folder: Location, find_root: Callable[[], Root]) -> None:
        super().__init__()
        self.folder, self._find_root = folder, find_root
        self._root: Root | None = None
        self._parts: dict[str, Any] = {}
        #: The files that `save` wrote, and those that only earlier versions then need.
        self.written: list[str] = []
        self.superseded: list[str] = []

    @property
    def root(self) -> Root:
        if self._root is None:
            self._root = self._find_root()
            self.has_gaps |= self._root.has_gaps
        return self._root

    def forget_missing(self, name: str) -> None:
        super().forget_missing(name)
        self._root = self._root or Root()

    def _load(self, name: str) -> Any:
        if name not in self.root.files:
            return self.root.inline.get(name)
        if name not in self._parts:
            self._parts[name] = unpack(_read(self.folder / self.root.files[name]), self.folder.url)
        return self._parts[name]

    def get_many(self, names: Sequence[str]) -> Sequence[Any]:
        if len(names) > 1:
            self._load(names[0])  # and so the root, before threads ask for it
            self.folder.store.each(self._load, names)
        return super().get_many(names)

    def attachment(self, name: str) -> bytes | None:
        return self.folder.store.get((self.folder / name).key)

    def renew(self) -> None:
        """Have the next commit name this state, though no part of it has changed."""
        self.changed.setdefault("", None)

    def save(self, position: int) -> Root | None:
        """Write the files of the changed state, if it has changed, for a commit to name."""
        if not self.changed:
            return None
        old, name = self.root, secrets.randbits(62) + 1
        inline = {part: value for part, value in old.inline.items() if part not in self.changed}
        inline.update((part, value) for part, value in self.changed.items() if value is not None)
        files = {part: file for part, file in old.files.items() if part not in self.changed}
        contents = {file: data for file, data in self.attached.items() if data is not None}
        attached, detached = list(contents), [file for file in self.attached if file not in contents]
        for part in list(_overflow(inline)):
            files[part] = f"part-{secrets.token_hex(8)}"
            contents[files[part]] = pack(inline.pop(part))
        root = Root(name, old.name, position, inline, files, self.has_gaps, attached, detached)
        contents[root_file(name)] = root.encode()
        self.written = list(contents)
        self.superseded = [
            *([root_file(old.name)] if old.name else []),
            *(file for part, file in old.files.items() if part in self.changed),
            *detached,
        ]
        self.folder.store.put_many({(self.folder / file).key: data for file, data in contents.items()})
        return root

    def discard(self) -> None:
        """Remove what `save` wrote, for a commit that surely did not land."""
        written, self.written = self.written, []
        self.folder.store.delete((self.folder / file).key for file in written)


def pack(value: Any) -> bytes:
    text = json.dumps({"version": VERSION, "value": value}, separators=(",", ":"))
    return gzip.compress(text.encode(), compresslevel=3, mtime=0)


def unpack(data: bytes, place: str) -> Any:
    try:
        stored = json.loads(gzip.decompress(data))
        version, value = stored["version"], stored["value"]
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
        raise MissingState(f"What wayang-airflow keeps in {place} is damaged.") from None
    if version != VERSION:
        raise StorageError(f"{place} was written by a newer wayang-airflow. Upgrade this one.")
    return value


def _read(location: Location) -> bytes:
    data = location.store.get(location.key)
    if data is None:
        raise MissingState(f"The file {location.url}, in which wayang-airflow keeps its records, is gone.")
    return data


def _overflow(inline: dict[str, Any]) -> Iterator[str]:
    room = _INLINE_BYTES
    for name, value in reversed(inline.items()):
        size = len(json.dumps(value, separators=(",", ":")))
        if size > min(room, _INLINE_BYTES // 4):
            yield name
        else:
            room -= size
