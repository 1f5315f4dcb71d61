"""What a store implements, and the retries and error messages that every store shares."""

from __future__ import annotations

import math
import os
import tempfile
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, ClassVar, TypeVar

from wayang_airflow.core import secrets
from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.errors import ConfigurationError, StorageError, WayangError
from wayang_airflow.core.properties.local import SPILL_DIRECTORY
from wayang_airflow.storage.stores import failures
from wayang_airflow.storage.stores.cache import FetchCache
from wayang_airflow.storage.stores.failures import MissingFile
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.renewal import REFUSALS, Properties, Renewal
from wayang_airflow.storage.stores.throttle import REQUESTS_AT_ONCE, throttle_of
from wayang_airflow.storage.stores.urls import Url, hidden_beside, name_of, parse_url

if TYPE_CHECKING:
    import pyarrow as pa

    from wayang_airflow.core.cancellation import Cancellation
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

T = TypeVar("T")
R = TypeVar("R")

_SMALL_FILE_BYTES = 1 << 20
_SPOOL_IN_MEMORY = 2 << 20
_COPY_CHUNK = 8 << 20
_CLIENTS_KEPT = 32
_BID = ".bid"

_clients: dict[tuple[int, type, str], Any] = {}
_clients_lock = threading.RLock()


class Store(ABC):
    """One bucket. It pickles, and is safe to share among threads. Keys use "/" and have no leading one.

    A subclass fills in `connect` and the `_` methods, each one try that raises the SDK's own errors.
    Callers use the public methods, which retry passing faults and raise only StorageError.
    """

    #: The URL schemes that it serves.
    schemes: ClassVar[tuple[str, ...]]
    #: Airflow's connection types for it, and the ids that are used when a URL names none.
    conn_types: ClassVar[tuple[str, ...]] = ()
    default_conn_ids: ClassVar[tuple[str, ...]] = ()
    remote: ClassVar[bool] = True
    #: The most bytes that a key may have; None for any number.
    longest_key: ClassVar[int | None] = None
    #: Where uploads are gathered, on machines that have this folder. `locate` sets it.
    spill_directory: str | None = None
    #: Where new credentials come from, when a catalog gave the first ones.
    renewal: Renewal | None = None
    _renewed_with: Properties | None = None
    #: Whether its service removes unused files itself, and lets nobody else list or delete.
    tidies_itself = False

    def __init__(self, url: Url, settings: Mapping[str, Any] | None = None) -> None:
        self.root = url.root
        self.bucket = url.bucket
        #: Plain values from which any process can make a client.
        self.settings = {name: value for name, value in (settings or {}).items() if value not in (None, "")}
        secrets.remember_within(self.settings)
        self.cache = FetchCache()

    @classmethod
    def connect(cls, url: Url, connection: Connection | None, env: JobEnvironment) -> Store:
        """The store for this URL's bucket. With no connection, the SDK finds its own credentials."""
        return cls(url)

    @classmethod
    def from_credentials_file(cls, url: Url, path: str) -> Store:
        raise ConfigurationError(f"{url.root} takes a connection, not a credentials file.")

    @classmethod
    def from_properties(cls, url: Url, properties: Mapping[str, Any], base: Store | None) -> Store:
        """The store that an Iceberg catalog's `properties` describe; `base` fills what they leave open."""
        return base or cls(url)

    def iceberg_properties(self) -> dict[str, str]:
        """Its settings under PyIceberg's names, with credentials as they are now."""
        return {}

    @abstractmethod
    def _list(self, prefix: str) -> Iterable[File]:
        """Every file whose key starts with `prefix`, at any depth, over all pages."""

    def _list_after(self, prefix: str, after: str) -> Iterable[File]:
        """As `_list`, for a caller that will take all. It may leave out the keys up to `after`."""
        return self._list(prefix)

    @abstractmethod
    def _stat(self, key: str) -> File: ...

    @abstractmethod
    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        """`length` is above 0, or None for the whole file. Raise FileNotFoundError at another `version`."""

    @abstractmethod
    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        """Nothing shows at `key` until all has arrived."""

    @abstractmethod
    def _create(self, key: str, data: bytes) -> bool:
        """Write only if `key` is free, in one atomic step, and say whether it was."""

    @abstractmethod
    def _delete(self, key: str) -> None: ...

    def _copy(self, source: str, target: str) -> None:
        self._copy_through_here(self._stat(source), target)

    def _copy_through_here(self, file: File, target: str) -> None:
        with self.open_output(target) as output:
            for start in range(0, file.size, _COPY_CHUNK):
                output.write(file.read(start, _COPY_CHUNK))

    def _is_missing(self, error: Exception) -> bool:
        """Whether the key, or the version asked for, is not there. A missing bucket is another matter."""
        return isinstance(error, FileNotFoundError)

    def _is_archived(self, error: Exception) -> bool:
        return False

    def _is_passing(self, error: Exception) -> bool:
        broken = isinstance(error, ConnectionError | TimeoutError)
        return broken or self._status(error) in failures.PASSING_STATUSES

    def _status(self, error: Exception) -> int | None:
        """The HTTP status that the store answered, if it did."""
        return None

    def _make_client(self) -> Any:
        raise ConfigurationError(f"{type(self).__name__} must define _make_client to use `client`.")

    @property
    def client(self) -> Any:
        """One for each process and settings, however often the store is unpickled."""
        identity = (os.getpid(), type(self), repr(self.settings))
        with _clients_lock:
            if identity not in _clients:
                secrets.remember_within(self.settings)
                _clients[identity] = self._make_client()
                if len(_clients) > _CLIENTS_KEPT:
                    del _clients[next(iter(_clients))]
            return _clients[identity]

    def url(self, key: str) -> str:
        return self.root + key

    def key_of(self, url: str) -> str:
        """The key in a URL that a table's metadata holds, taken literally."""
        return parse_url(url).key

    def check_key(self, key: str) -> None:
        """Raise if no file can have this key."""
        if self.longest_key is not None and (length := self._length_of(key)) > self.longest_key:
            raise failures.key_too_long(self.url(key), length, self.longest_key)

    def _length_of(self, key: str) -> int:
        return len(key.encode(errors="surrogateescape"))

    def list(self, prefix: str, after: str = "") -> Sequence[File]:
        """Every file whose key starts with `prefix` and sorts after `after`, in that order.

        A folder's prefix ends in "/".
        """

        def once() -> Sequence[File]:
            found = self._list_after(prefix, after)
            return [file for file in found if file.key > after and not file.key.endswith("/")]

        # Each page waits for its own turn. A listing that held one while it waited could starve them.
        return sorted(self._retry("list", prefix, once, throttled=False), key=lambda file: file.key)

    def list_entering(self, prefix: str, enter: Callable[[str], bool]) -> Sequence[File]:
        """As `list`, but a store with real folders may pass over those that `enter` declines."""
        return self.list(prefix)

    def nearest_folder(self, key: str) -> str:
        """The prefix of the deepest real folder that is, or would hold, `key`. Object stores have none."""
        return ""

    def stat(self, key: str) -> File | None:
        return self._unless_missing(key, lambda: self._stat(key)) if name_of(key) else None

    def _unless_missing(self, key: str, read: Callable[[], T]) -> T | None:
        try:
            return self._retry("read", key, read)
        except MissingFile:
            return None

    def file(self, key: str, size: int | None = None) -> File:
        """A file that must be there. Given its `size`, this makes no request."""
        file = self.stat(key) if size is None else File(self, key, size)
        if file is None:
            raise MissingFile(f"There is no file {self.url(key)}.")
        return file

    def read(self, key: str, start: int, length: int, version: str | None = None) -> bytes:
        """Exactly `length` bytes."""

        def once() -> bytes:
            data = self._read(key, start, length, version)
            if len(data) != length:
                raise ConnectionError(f"{len(data)} of {length} bytes came, so the file is cut short")
            return data

        return self._retry("read", key, once) if length > 0 else b""

    def is_small(self, file: File) -> bool:
        """Whether one request serves every read of it."""
        return self.remote and file.keep and file.size <= _SMALL_FILE_BYTES

    def get(self, key: str) -> bytes | None:
        """A whole small file, or None when there is none."""
        return self._unless_missing(key, lambda: self._read(key, 0, None, None))

    def put(self, key: str, data: bytes) -> None:
        with self.open_output(key) as output:
            output.write(data)

    def get_many(self, keys: Iterable[str]) -> Sequence[bytes | None]:
        return self.each(self.get, keys)

    def put_many(self, contents: Mapping[str, bytes]) -> None:
        self.each(lambda key: self.put(key, contents[key]), contents)

    def create(self, key: str, data: bytes) -> bool:
        """Write only if `key` is free. `data` must be unique, as that tells whose write a lost reply hid."""
        self.check_key(key)
        return self._retry("write", key, lambda: self._create(key, data)) or self.get(key) == data

    def swap(self, file: File, data: bytes) -> bool:
        """Replace `file` only if it is still as it was seen, and say whether it was.

        This needs no lock where a move is one step. Each writer lays its bid beside the file, and deletes
        the other bids before it looks. So of two writers, one either cannot move, or sees the other's change.
        """
        start = hidden_beside(file.key) + "swap-"
        draft = start + uuid.uuid4().hex[:12]
        self.reserve_replacement(draft, file.key)
        self.put(draft, data)
        bid = draft + _BID
        self.move(draft, bid)
        self.delete(each.key for each in self.list(start) if each.key.endswith(_BID) and each.key != bid)
        with suppress(MissingFile):
            if self.stat(file.key) == file:
                self.move(bid, file.key)
                return True
        self.delete([bid])
        return False

    def reserve_replacement(self, staged: str, key: str) -> None:  # noqa: B027 (most have no permissions)
        """If there is a file at `key`, give its permissions to `staged` before that holds any data."""

    @contextmanager
    def open_output(self, key: str) -> Iterator[IO[bytes]]:
        """A stream that appears at `key`, whole, when the block ends well, and otherwise never."""
        self.check_key(key)
        folder = self.spill_directory
        if folder is None or not os.path.isdir(folder):  # a Spark executor need not have the driver's
            folder = tempfile.gettempdir()
        place = f"{self.url(key)}, which is first gathered in {folder} (see {SPILL_DIRECTORY.key})"
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY, dir=folder) as spool:
            yield KeptOpen(spool, place)  # type: ignore[misc]
            size = spool.tell()

            def upload() -> None:
                spool.seek(0)
                self._upload(key, spool, size)

            self._retry("write", key, upload)

    def open_input(self, file: File) -> pa.NativeFile:
        """A seekable Arrow stream. Each read is a request, so read in large pieces."""
        import pyarrow as pa

        from wayang_airflow.storage.stores.ranged import RangedReader

        if self.is_small(file):
            return pa.BufferReader(file.content())
        return pa.PythonFile(RangedReader(file), mode="r")

    def copy(self, source: str, target: str) -> None:
        self.check_key(target)
        self._retry("copy", source, lambda: self._copy(source, target))

    def move(self, source: str, target: str) -> None:
        """The target appears whole; for a moment both may exist. Raises MissingFile with no source."""
        self.copy(source, target)
        self.delete([source])

    def delete(self, keys: Iterable[str]) -> None:
        """Keys that are not there are fine."""

        def delete_one(key: str) -> None:
            with suppress(MissingFile):
                self._retry("delete", key, lambda: self._delete(key))

        self.each(delete_one, keys)

    def remove_empty_folders(self, keys: Iterable[str], within: str) -> None:  # noqa: B027 (most have none)
        """Remove the folders below `within` that held these keys and now hold nothing."""

    def each(
        self, action: Callable[[T], R], items: Iterable[T], cancellation: Cancellation | None = None
    ) -> Sequence[R]:
        """`action` for every item, in order; several at once where each waits on the network."""
        work = [*items]
        threads = min(REQUESTS_AT_ONCE, len(work)) if self.remote else 1
        return [*map_ahead(action, work, threads, cancellation, budget=math.inf)]

    def _retry(self, verb: str, key: str, action: Callable[[], T], throttled: bool = True) -> T:
        def in_turn() -> T:
            throttle = throttle_of(self.root)
            with throttle.slot():
                try:
                    return action()
                except Exception as error:
                    if self._status(error) in failures.THROTTLING_STATUSES:
                        throttle.back_off()
                    raise

        try:
            once = in_turn if self.remote and throttled else action
            return self._logged_in(lambda: failures.retried(once, self._status, self._is_passing))
        except WayangError:
            raise
        except Exception as error:
            # Not chained: an SDK's error may quote a signed URL.
            raise self._failure(verb, key, error) from None

    def _logged_in(self, action: Callable[[], T]) -> T:
        """What `action` gives, if need be with new credentials."""
        if self.renewal is None:
            return action()
        used = self._use(self.renewal.latest)
        try:
            return action()
        except Exception as error:
            if self._status(error) not in REFUSALS:
                raise
        self.renewal.replace(used)
        self._use(self.renewal.latest)
        return action()

    def _use(self, renewed: Properties | None) -> Properties | None:
        if renewed is not None and renewed is not self._renewed_with:
            self.settings = self.from_properties(parse_url(self.root), renewed, self).settings
            self._renewed_with = renewed
        return renewed

    def _failure(self, verb: str, key: str, error: Exception) -> StorageError:
        if self._is_missing(error) and verb not in ("list", "write"):
            return failures.missing(verb, self.url(key))
        if self._is_archived(error):
            return failures.archived(verb, self.url(key))
        if not self.remote:
            return failures.local_failure(verb, self.url(key), error)
        status, is_passing = self._status(error), self._is_passing(error)
        return failures.remote_failure(verb, self.url(key), self.bucket, error, status, is_passing)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.root})"


class KeptOpen:
    """A stream that outlives the writers which close what they are given."""

    closed = False

    def __init__(self, stream: IO[bytes], place: str) -> None:
        self._stream, self._place = stream, place
        self._written = 0

    def tell(self) -> int:
        return self._written

    def write(self, data: bytes) -> int:
        try:
            count = self._stream.write(data)
        except OSError as error:
            raise failures.local_failure("write", self._place, error) from error
        self._written += count
        return count

    def flush(self) -> None:
        """The store flushes when it publishes."""

    close = flush
