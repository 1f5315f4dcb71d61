"""Turns what Spark raises into our errors."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable

from wayang_airflow.core import privacy, secrets
from wayang_airflow.core.errors import (
    CapacityError,
    ConfigurationError,
    DataError,
    PlatformError,
    WayangError,
)
from wayang_airflow.platforms.rows.shipping import load_on_driver
from wayang_airflow.platforms.spark import internals
from wayang_airflow.platforms.spark.worker import ERROR_MARK

_FROM_WORKER = re.compile(f"{ERROR_MARK}([A-Za-z0-9+/=]+){ERROR_MARK}")
_VERSIONS = re.compile(r"different version:? (\d+\.\d+) than that in driver:? (\d+\.\d+)")
_NO_PYTHON = re.compile(r'Cannot run program "([^"]+)"')
_NO_MODULE = re.compile(r"ModuleNotFoundError: (No module named '[\w.]+')")
_NO_ROOM = re.compile(r"OutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY|No space left on device")
_WORKER_ENDED = re.compile(r"Python worker exited unexpectedly|\nSystemExit\b")
_GONE = re.compile(r"Answer from Java side is empty|Py4JNetworkError|\[Errno 111\] Connection refused")
_UNREADABLE = re.compile(r"\[FAILED_READ_FILE[^\n]*")
_ABOUT_A_VALUE = re.compile(r"\[(?!STAGE_|FAILED_)[A-Z_.]+\] .*?(?= SQLSTATE: (?:2[23]|P0))", re.DOTALL)
_JVM_FRAMES = re.compile(r"\n\s+(at |\.\.\. \d+ more).*|\n+(JVM|Driver) stacktrace:")
_LONGEST = 1500


class ExecutorTraceback(Exception):
    """Where an exception was raised on an executor, since its own traceback cannot travel."""


def explain(error: Exception, address: str, from_sql: Callable[[str], Exception | None]) -> Exception:
    """The result carries its own cause, which is never one that shows a secret."""
    # An action in a custom operator also runs the operators before it, whose failures are their own.
    if isinstance(error, WayangError) and not _is_sparks(error.__cause__):
        return error
    text = _text_of(error)
    if found := _FROM_WORKER.search(text):
        return _from_worker(found[1])
    failure = from_sql(text)
    if failure is None and isinstance(error, WayangError):
        return error
    failure = failure or _recognised(text, address)
    failure.args = tuple(secrets.redact(arg) if isinstance(arg, str) else arg for arg in failure.args)
    failure.__cause__ = error if secrets.redact(text) == text else None
    return failure


def _is_sparks(error: BaseException | None) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j"))


def _text_of(error: BaseException) -> str:
    texts, seen = [], set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        try:
            texts += [str(link), internals.remote_stack_trace(link)]
        except Exception:  # Py4J asks the JVM for the text, and the JVM may be gone
            texts.append(type(link).__name__)
        link = link.__cause__ or link.__context__
    return "\n".join(filter(None, texts))


def _from_worker(encoded: str) -> WayangError:
    failure, lines = load_on_driver(base64.b64decode(encoded))
    # An executor does not know which values are secret.
    failure.args = tuple(secrets.redact(arg) if isinstance(arg, str) else arg for arg in failure.args)
    origin = failure.__cause__ or failure
    origin.__cause__ = ExecutorTraceback(secrets.redact(f"\n{lines}"))
    return failure


def _recognised(text: str, address: str) -> WayangError:
    if found := _VERSIONS.search(text):
        return ConfigurationError(
            f"Spark's executors on {address} run Python {found[1]}, but this process runs Python {found[2]}. "
            f"Install {found[2]} on them, and name it in spark.pyspark.python or PYSPARK_PYTHON."
        )
    if found := _NO_PYTHON.search(text):
        return ConfigurationError(
            f'Spark\'s executors on {address} cannot run "{found[1]}". '
            "Set spark.pyspark.python to their Python, of the same version as this process's."
        )
    if found := _NO_MODULE.search(text):
        return ConfigurationError(
            f"The Python of Spark's executors on {address} lacks a package: {found[1]}. "
            "Install it there, or set spark.pyspark.python to a Python that has it."
        )
    if found := _NO_ROOM.search(text):
        return CapacityError(
            f"Spark on {address} ran out of memory or disk ({found[0]}). "
            "Raise spark.executor.memory or, for a local master, spark.driver.memory."
        ).on("spark")
    if _WORKER_ENDED.search(text):
        return PlatformError(
            f"A Python worker of Spark on {address} ended in the middle of a task. A function exited or "
            "crashed it, or the system killed it for its memory. To see where, set "
            "spark.python.worker.faulthandler.enabled=true."
        )
    if _GONE.search(text):
        return PlatformError(
            f"The JVM of Spark on {address} ended in the middle of the job. If the system killed it for its "
            "memory, lower spark.driver.memory or give the task more."
        )
    if found := _UNREADABLE.search(text):
        return DataError(f"Spark could not read a file: {found[0][:_LONGEST]} Repair or remove the file.")
    if found := _ABOUT_A_VALUE.search(text):
        said = privacy.without_values(found[0][:_LONGEST])
        error = DataError(f"Spark failed on a value: {said} Correct it, or filter it out.")
        return error.about(privacy.value_in(found[0]))
    said = secrets.redact(_JVM_FRAMES.sub("", text)).strip()[:_LONGEST]
    return PlatformError(
        f"Spark on {address} failed: {said}\nCheck that it is running and its settings; "
        "spark.log.level=WARN shows its own log."
    )
