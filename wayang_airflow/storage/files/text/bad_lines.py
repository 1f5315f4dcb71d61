"""Lines that cannot be read: an error, or set aside where the user asked."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.errors import DataError, PlanError
from wayang_airflow.storage.files.folders import names
from wayang_airflow.storage.files.text.set_aside import FilePerInput, OneFile, SetAside, file_name
from wayang_airflow.storage.stores import Location, locate, parse_url

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.storage.files.folders.listing import DataFile
    from wayang_airflow.storage.files.sources import FileSource

# With so many bad lines and no good one, it is the options that are wrong.
_ALL_BAD_LINES = 10


@dataclass(frozen=True, order=True)
class BadLine:
    url: str
    line: int
    text: bytes = field(repr=False)
    #: The cause and the remedy, in whole sentences but for the first capital. It quotes no data.
    reason: str
    #: The value at fault, if it is not the whole line.
    value: Any = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.url}, line {self.line}: {self.reason}"

    @property
    def culprit(self) -> Any:
        return self.text.rstrip(b"\r\n").decode(errors="replace") if self.value is None else self.value

    def error(self) -> DataError:
        return DataError(f"{self} To set such lines aside, pass bad_lines=url.").about(self.culprit)


class BadLines:
    """Those of one source, gathered while a job is planned. They are written once the job has run."""

    def __init__(self, source: FileSource, files: Sequence[DataFile], env: JobEnvironment) -> None:
        self._source, self._env = source, env
        self._count = 0
        self._first: BadLine | None = None
        assert source.bad_lines is not None
        url, parsed = source.bad_lines, parse_url(source.bad_lines)
        same_store = any(parse_url(each).scheme == parsed.scheme for each in source.urls)
        conn_id = source.conn_id if same_store and not parsed.conn_id else None
        location = locate(url, env, conn_id)
        _refuse_input(location, source, files, env)
        is_folder = url.endswith("/") or location.is_real_folder()
        self._aside = _set_aside(location, is_folder, source.is_read_once, env)

    def add(self, lines: Sequence[BadLine]) -> None:
        self._aside.add(lines)
        self._count, self._first = self._count + len(lines), self._first or lines[0]
        if (most := self._source.max_bad_lines) is not None and self._count > most:
            raise DataError(
                f"{self._source.target} has more bad lines than max_bad_lines={most} allows. "
                f"The first is {self._first}"
            ).about(self._first.culprit)

    def settle(self, has_good_lines: bool) -> int:
        """Called when all have been added. Returns their number."""
        if self._first is None:
            return 0
        target = self._source.target
        if not has_good_lines and self._count >= _ALL_BAD_LINES and self._source.max_bad_lines is None:
            raise DataError(
                f"All {self._count:,} lines of {target} are bad. The first is {self._first} "
                "To go on with no rows, allow as many with max_bad_lines."
            ).about(self._first.culprit)
        self._env.warn(
            f"{self._count:,} bad line(s) of {target} are set aside in {self._aside.location.url}. "
            f"The first is {self._first}",
            self._first.culprit,
        )
        return self._count


def _refuse_input(
    location: Location, source: FileSource, files: Sequence[DataFile], env: JobEnvironment
) -> None:
    folders = [(read := locate(each, env, source.conn_id)).store.url(read.prefix) for each in source.urls]
    within = [location.url.removeprefix(f) for f in folders if location.url.startswith(f)]
    as_folder = location.store.url(location.prefix)
    if not all(map(names.is_hidden, within)) or any(f"{f.file.url}/".startswith(as_folder) for f in files):
        raise PlanError(f"bad_lines={location.url} lies among the files that are read. Put it elsewhere.")


def _set_aside(location: Location, is_folder: bool, is_read_once: bool, env: JobEnvironment) -> SetAside:
    """The job's sources share it."""
    if is_folder and is_read_once:
        return env.job_resources.get(
            ("bad lines by input", location.url), lambda: FilePerInput(location, env)
        )
    if is_folder:  # each run has a file of its own, which its reruns replace
        location /= file_name(env.run_key and hashlib.sha256(env.run_key.encode()).hexdigest()[:20])
    file = env.job_resources.get(("bad lines", location.url), lambda: OneFile(location, env))
    file.only_grows |= is_read_once
    return file
