"""HDFS, through the Hadoop client in the JVM of the job's Spark session."""

from __future__ import annotations

import contextlib
import io
import posixpath
import uuid
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from wayang_airflow.core.errors import ConfigurationError, StorageError
from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.locations import File
from wayang_airflow.storage.stores.urls import Url, folder_of

if TYPE_CHECKING:
    from wayang_airflow.core.connections import Connection
    from wayang_airflow.core.environment import JobEnvironment

_CHUNK = 8 << 20
_OS_ERRORS = {"FileNotFoundException": FileNotFoundError, "AccessControlException": PermissionError}


class OnlyOnDriver(StorageError):
    """Raised by pickling something that holds an HdfsStore."""


class HdfsStore(Store):
    schemes = ("hdfs",)

    def __init__(self, url: Url, session: Any) -> None:
        super().__init__(url)
        self._hadoop, self._gateway = session._jvm.org.apache.hadoop.fs, session.sparkContext._gateway
        self._conf = session._jsparkSession.sessionState().newHadoopConf()
        self._fs = self._retry("list", "", self._file_system)

    @classmethod
    def connect(cls, url: Url, connection: Connection | None, env: JobEnvironment) -> Store:
        if env.spark_session is None:
            raise ConfigurationError(
                f"{url.root} is reached through Spark, which this job may not use. Allow the spark platform."
            )
        session = env.spark_session()
        if "_jvm" not in vars(session):
            raise ConfigurationError(
                f"{url.root} needs a classic Spark session, and this one is behind Spark Connect. "
                "Use a connection of type spark."
            )
        return cls(url, session)

    def __reduce__(self) -> tuple[Any, ...]:
        raise OnlyOnDriver(f"{self.root} can be reached only from the process that holds the Spark session.")

    def _file_system(self) -> Any:
        with _as_os_errors():
            return self._path("").getFileSystem(self._conf)

    def _list(self, prefix: str) -> Iterator[File]:
        pending = [folder_of(prefix)]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(FileNotFoundError), _as_os_errors():
                if not self._fs.getFileStatus(self._path(folder)).isDirectory():
                    continue
                for status in self._fs.listStatus(self._path(folder)):
                    if not (key := folder + status.getPath().getName()).startswith(prefix):
                        continue
                    if status.isDirectory():
                        pending.append(f"{key}/")
                    else:
                        yield self._file(key, status)

    def _stat(self, key: str) -> File:
        with _as_os_errors():
            status = self._fs.getFileStatus(self._path(key))
            if status.isDirectory():
                raise FileNotFoundError(key)
            return self._file(key, status)

    def _read(self, key: str, start: int, length: int | None, version: str | None) -> bytes:
        file = self._stat(key)
        if version not in (None, file.version):
            raise FileNotFoundError(key)
        wanted = file.size if length is None else length
        with _as_os_errors(), contextlib.closing(self._fs.open(self._path(key))) as stream:
            stream.seek(start)
            return b"".join(stream.readNBytes(min(_CHUNK, wanted - at)) for at in range(0, wanted, _CHUNK))

    def _upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._draft(key, content) as draft:
            self._replace(draft, key)

    def _create(self, key: str, data: bytes) -> bool:
        with self._draft(key, io.BytesIO(data)) as draft:
            # In HDFS a plain rename replaces nothing.
            return not self._fs.exists(self._path(key)) and self._fs.rename(draft, self._path(key))

    def move(self, source: str, target: str) -> None:
        def rename() -> None:
            self._stat(source)
            with _as_os_errors():
                self._fs.mkdirs(self._path(target).getParent())
                self._replace(self._path(source), target)

        self._retry("move", source, rename)

    def _delete(self, key: str) -> None:
        with _as_os_errors():
            self._fs.delete(self._path(key), False)

    @contextlib.contextmanager
    def _draft(self, key: str, content: IO[bytes]) -> Iterator[Any]:
        folder, name = posixpath.split(key)
        draft = self._path(posixpath.join(folder, f".{name.lstrip('.')[:100]}.{uuid.uuid4().hex[:12]}.draft"))
        with _as_os_errors():
            try:
                with contextlib.closing(self._fs.create(draft)) as stream:
                    while chunk := content.read(_CHUNK):
                        stream.write(chunk)
                yield draft
            finally:
                self._fs.delete(draft, False)

    def _replace(self, source: Any, key: str) -> None:
        target = self._path(key)
        if self._fs.rename(source, target):
            return
        if self._fs.getClass().getSimpleName().endswith("DistributedFileSystem"):
            option = getattr(self._hadoop, "Options$Rename")
            overwrite = self._gateway.new_array(option, 1)
            overwrite[0] = option.OVERWRITE
            self._fs.rename(source, target, overwrite)
            return
        # A mount table cannot replace a file in one step.
        if not (
            self._fs.exists(source) and self._fs.delete(target, False) and self._fs.rename(source, target)
        ):
            raise OSError("the file system refused to rename it")

    def _path(self, key: str) -> Any:
        return self._hadoop.Path(self.url(key))

    def _file(self, key: str, status: Any) -> File:
        size, milliseconds = status.getLen(), status.getModificationTime()
        return File(self, key, size, f"{milliseconds}-{size}", modified=milliseconds / 1000)


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    from py4j.protocol import Py4JJavaError

    try:
        yield
    except Py4JJavaError as error:
        said = error.java_exception.toString().partition("\n")[0]
        raise next((kind for name, kind in _OS_ERRORS.items() if name in said), OSError)(said) from None
