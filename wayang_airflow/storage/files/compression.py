"""Compressed files, known by their suffixes."""

from __future__ import annotations

import functools
import importlib.util
import io
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from wayang_airflow.core.concurrency import map_ahead
from wayang_airflow.core.errors import DataError, LimitError, WayangError
from wayang_airflow.core.properties import storage
from wayang_airflow.storage.stores import File
from wayang_airflow.storage.stores.ranged import RangedReader

_CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bz2",
    ".lz4": "lz4",
    ".xz": "xz",
    ".zip": "zip",
}
CHUNK_BYTES = 4 << 20
_CHUNKS_AT_ONCE = 4
_ANY_RATIO_BYTES = 256 << 20


def codec_of(key: str) -> str | None:
    return _CODECS.get(posixpath.splitext(key)[1].lower())


def format_suffix(key: str) -> str:
    """In lower case, and without a codec's: ".csv" for "a.CSV.gz"."""
    return posixpath.splitext(posixpath.splitext(key)[0] if codec_of(key) else key)[1].lower()


def read_chunks(file: File, most_ratio: int, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """The file's content, unpacked."""
    codec = codec_of(file.key)
    if codec is None or not file.size:
        is_far = file.store.remote and CHUNK_BYTES <= size < file.size
        starts = range(0, file.size, size)
        yield from map_ahead(lambda start: file.read(start, size), starts, _CHUNKS_AT_ONCE if is_far else 1)
        return
    most, total = max(_ANY_RATIO_BYTES, file.size * most_ratio), 0
    try:
        with ExitStack() as stack:
            stream = _unpacking(file, codec, stack, size)
            while chunk := stream.read(size):
                total += len(chunk)
                if total > most:
                    raise LimitError(
                        f"{file.url} unpacks to more than {most_ratio} times its size. "
                        f"If that is right, raise {storage.DECOMPRESSION_RATIO.key}."
                    )
                yield chunk
    except (WayangError, MemoryError):
        raise
    except Exception as error:  # each codec has errors of its own
        raise DataError(
            f"{file.url} cannot be unpacked as {codec}. It is damaged or cut short, or its suffix is wrong."
        ) from error


@functools.cache
def _gzip_module() -> Any:
    """ISA-L unpacks three times as fast as zlib, but Spark's executors need not have it."""
    return importlib.import_module("isal.igzip" if importlib.util.find_spec("isal") else "gzip")


def _unpacking(file: File, codec: str, stack: ExitStack, size: int) -> IO[bytes]:
    packed = io.BufferedReader(RangedReader(file), size)  # type: ignore[type-var]
    if codec == "gzip":
        return stack.enter_context(_gzip_module().open(packed))
    if codec == "xz":
        import lzma

        return stack.enter_context(lzma.open(packed))
    if codec == "zip":
        import zipfile

        archive = stack.enter_context(zipfile.ZipFile(packed))
        members = [
            n for n in archive.namelist() if not n.endswith("/") and not n.startswith(("__MACOSX/", "."))
        ]
        if len(members) != 1:
            raise DataError(
                f"{file.url} holds {len(members)} files. Only a zip of one can be read: unpack it."
            )
        return stack.enter_context(archive.open(members[0]))
    import pyarrow as pa

    return stack.enter_context(pa.CompressedInputStream(pa.PythonFile(packed, mode="r"), codec))


@contextmanager
def compressing(stream: IO[bytes], name: str, threads: int = 1) -> Iterator[IO[bytes]]:
    """`stream`, behind the compression that the file's name asks for."""
    codec = codec_of(name)
    if codec is None:
        yield stream
    elif codec == "xz":
        import lzma

        with lzma.open(stream, "wb") as packed:
            yield packed
    elif codec == "zip":
        import zipfile

        with (
            zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(posixpath.splitext(name)[0], "w", force_zip64=True) as member,
        ):
            yield member
    elif codec == "gzip":
        from wayang_airflow.storage.files.writing.gzip import gzip_output

        with gzip_output(stream, threads) as zipped:
            yield zipped  # type: ignore[misc]
    else:
        import pyarrow as pa

        with pa.CompressedOutputStream(pa.PythonFile(stream, mode="w"), codec) as compressed:
            yield compressed
