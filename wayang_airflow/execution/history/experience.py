"""Logs that many tasks append to: experience for training, and the timing of inferences."""

from __future__ import annotations

import fcntl
import os
import time
import uuid
from collections.abc import Iterator

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import StorageError, WayangError
from wayang_airflow.core.home import home_path
from wayang_airflow.core.properties import learning
from wayang_airflow.optimizer import outline
from wayang_airflow.optimizer.implementation import PlanImplementation
from wayang_airflow.storage.stores import UrlLike, locate


def experience_url(configuration: Configuration) -> str:
    return learning.EXPERIENCE_FILE.read(configuration) or home_path("experience.log")


def experience_line(plan: PlanImplementation, milliseconds: float) -> str:
    nodes = outline.outline(plan)
    whole = max(round(milliseconds), 1)
    return f"{outline.to_text(outline.without_choices(nodes))}:{outline.to_text(nodes)}:{whole}"


def log_experience(plan: PlanImplementation, milliseconds: float, env: JobEnvironment) -> None:
    """A failure is a warning: the job has committed by now."""
    try:
        append_line(experience_url(env.configuration), experience_line(plan, milliseconds), env)
    except WayangError as error:
        env.warn(f"The job's experience was not logged: {error} See {learning.EXPERIENCE_FILE.key}.")


def append_line(url: UrlLike, line: str, env: JobEnvironment) -> None:
    """An object cannot grow, so there, as in any folder, each line is a file whose name sorts by time."""
    location, content = locate(url, env), f"{line}\n".encode()
    if location.store.remote or location.key.endswith("/") or os.path.isdir(location.key):
        target = location / f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.log"
        target.store.put(target.key, content)
        return
    try:
        os.makedirs(os.path.dirname(location.key), exist_ok=True)
        with open(location.key, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # A writer that was killed may have left half a line, which must not spoil this one.
            size = file.seek(0, os.SEEK_END)
            is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + content if is_torn else content)
    except OSError as error:
        raise StorageError(f"Cannot append to {location.url}: {error.strerror}.") from error


def newest_contents(url: UrlLike, env: JobEnvironment, files: int, size: int) -> Iterator[bytes]:
    """The log's content, oldest first: at most its last `files` files, and the last `size` bytes of each."""
    location = locate(url, env)
    single = location.store.stat(location.key)
    listed = [single] if single else location.store.list(location.prefix)
    found = [file for file in listed if file is single or not file.key.rpartition("/")[2].startswith(".")]
    if not found:
        raise StorageError(
            f"There is no experience in {location.url}. Run jobs in an MLContext, "
            f"or with {learning.EXPERIENCE_ENABLED.key}, and name the file that they wrote."
        )
    found = found[-files:]
    for file, content in zip(
        found, location.store.each(lambda f: f.read(max(f.size - size, 0), size), found)
    ):
        yield content.partition(b"\n")[2] if file.size > size else content
