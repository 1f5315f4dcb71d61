"""This machine's disk. Keys are absolute paths."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, TypeVar

from wayang_airflow.core.errors import StorageError
from wayang_airflow.storage.stores.base import KeptOpen, Store
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import Url, folder_of

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
_FOLDER_ATTEMPTS = 20


class LocalStore(Store):
    schemes = ("file",)
    remote = False
    longest_key = 4095

    def __init__(self, url: Url | None = None) -> None:
        super().__init__(Url("file", "", ""))
        self.root = ""

    def list_entering(self, prefix: str, enter: Callable[[str], bool]) -> Sequence[File]:
        return self._retry("list", prefix, lambda: sorted(self._list(prefix, enter), key=lambda f: f.key))

    def nearest_folder(self, key: str) -> str:
        while not os.path.isdir(key):
            key = os.path.dirname(key)
        return os.path.join(key, "")

    def _list_after(self, prefix: str, after: str) -> Iterator[File]:
        return self._list(prefix, after=after)

    def _list(self, prefix: str, enter: Callable[[str], bool] = bool, after: str = "") -> Iterator[File]:
        pending: list[tuple[str, tuple[str, ...]]] = [(folder_of(prefix), ())]
        while pending:
            folder, followed = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = [entry for entry in listing if entry.path.startswith(prefix)]
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                if os.path.basename(folder).startswith((".", "lost+found")):  # never data
                    continue
                raise
            for entry in entries:
                if not entry.is_dir():
                    with contextlib.suppress(FileNotFoundError):  # gone since it was listed
                        if entry.path > after:
                            yield self._file(entry.path, entry.stat())
                elif not enter(entry.path):
                    continue
                elif not entry.is_symlink():
                    pending.append((entry.path, followed))
                elif (real := os.path.realpath(entry.path)) not in followed and not _holds(real, folder):
                    pending.append((entry.path, (*followed, real)))

    def _stat(self, key: str) -> File:
        status = os.stat(key)
        if stat.S_ISDIR(status.st_mode):
            raise FileNotFoundError(key)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is a pipe or a device, not a regular file")
        return self._file(key, status)

    def _file(self, key: str, status: os.stat_result) -> File:
        return File(self, key, status.st_size, _version(status), modified=status.st_mtime)

    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        with open(key, "rb") as stream:
            _check_version(stream.fileno(), version)
            stream.seek(start)
            return stream.read(length)

    def open_input(self, file: File) -> pa.NativeFile:
        import pyarrow as pa

        def open_checked() -> pa.NativeFile:
            stream = pa.OSFile(os.fsencode(file.key))
            _check_version(file.key, file.version)  # by name, as Arrow 18 gives no descriptor
            return stream

        return self._retry("read", file.key, open_checked)

    @contextlib.contextmanager
    def open_output(self, key: str) -> Iterator[IO[bytes]]:
        _refuse_link(key)
        draft = _draft_beside(key)
        stream = self._retry("write", key, lambda: _in_folder(draft, lambda: open(draft, "wb")))  # noqa: SIM115
        try:
            self._retry("write", key, lambda: _copy_permissions(key, draft))
            yield KeptOpen(stream, key)  # type: ignore[misc]
            self._retry("write", key, stream.close)
            self._retry("write", key, lambda: os.replace(draft, key))
        except BaseException:
            with contextlib.suppress(OSError):  # the first error says more
                stream.close()
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
            raise

    def reserve_replacement(self, staged: str, key: str) -> None:
        _refuse_link(key)
        if self.stat(key) is not None:
            self.put(staged, b"")
            self._retry("write", key, lambda: _copy_permissions(key, staged))

    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self.open_output(key) as output:
            shutil.copyfileobj(content, output)

    def _create(self, key: str, data: bytes) -> bool:
        draft = _draft_beside(key)
        self.put(draft, data)
        try:
            try:
                os.link(draft, key)
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                with open(key, "xb") as stream:
                    stream.write(data)
        except FileExistsError:
            return False
        finally:
            self.delete([draft])
        return True

    def move(self, source: str, target: str) -> None:
        def rename() -> None:
            os.stat(source)
            _in_folder(target, lambda: os.replace(source, target))

        self._retry("move", source, rename)

    def _delete(self, key: str) -> None:
        os.unlink(key)

    def remove_empty_folders(self, keys: Iterable[str], within: str) -> None:
        for folder in sorted({os.path.dirname(key) for key in keys}, reverse=True):
            with contextlib.suppress(OSError):  # it holds something
                while folder.startswith(within) and folder != within:
                    with contextlib.suppress(FileNotFoundError):
                        os.rmdir(folder)
                    folder = os.path.dirname(folder)

    def _is_missing(self, error: Exception) -> bool:
        return isinstance(error, FileNotFoundError | NotADirectoryError)

    def _is_passing(self, error: Exception) -> bool:
        return False


def _holds(real: str, folder: str) -> bool:
    return f"{os.path.realpath(folder)}/".startswith(f"{real}/")


def _version(status: os.stat_result) -> str:
    """Leaves out the inode and device, which differ between machines that mount one share."""
    return f"{status.st_mtime_ns}-{status.st_size}"


def _check_version(file: int | str, version: str | None) -> None:
    if version is not None and _version(os.stat(file)) != version:
        raise FileNotFoundError


def _refuse_link(key: str) -> None:
    if os.path.islink(key):
        raise StorageError(
            f"{key} is a symbolic link, and a write would replace the link and not what it leads to. "
            f"Write to {os.path.realpath(key)}, or remove the link."
        )


def _copy_permissions(original: str, new: str) -> None:
    """So that replacing a file opens it to nobody new."""
    try:
        old = os.stat(original)
    except (FileNotFoundError, NotADirectoryError):
        return
    made, mode = os.stat(new), old.st_mode & 0o777
    if made.st_gid != old.st_gid:
        try:
            os.chown(new, -1, old.st_gid)
        except PermissionError:  # the group's rights were not meant for ours
            mode = mode & 0o707 | (mode & 0o007) << 3
    if made.st_mode & 0o777 != mode:  # some mounts have one mode for all files, and refuse to set any
        os.chmod(new, mode)
    if made.st_uid != old.st_uid and os.geteuid() == 0:
        with contextlib.suppress(PermissionError):  # a share may not take root's word
            os.chown(new, old.st_uid, -1)


def _draft_beside(key: str) -> str:
    """Hidden, and named after its file, so that whoever clears that file's litter finds this too."""
    folder, name = os.path.split(key)
    start = os.fsencode(name.lstrip("."))[:150].decode(errors="ignore")
    return os.path.join(folder, f".{start}.{uuid.uuid4().hex[:12]}.draft")


def _in_folder(key: str, action: Callable[[], T]) -> T:
    """Do `action`, making the folder of `key`; again if another writer removes it, still empty, meanwhile."""
    for _ in range(_FOLDER_ATTEMPTS):
        with contextlib.suppress(FileNotFoundError):
            return action()
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            os.makedirs(os.path.dirname(key), exist_ok=True)
    return action()
