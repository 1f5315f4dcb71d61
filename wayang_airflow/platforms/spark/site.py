"""What is known about a job's Spark before anything is started."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass

from wayang_airflow.core import machine
from wayang_airflow.core.extras import install_line
from wayang_airflow.platforms.spark import jvm, sessions
from wayang_airflow.platforms.spark.settings import Settings, is_local, is_on_this_machine, stated_cores

# Starting the JVM, a session and the first query; the last two of these; and a cluster's executors.
_COLD_MS, _WARM_JVM_MS, _EXECUTORS_MS = 12_000, 3_000, 6_000
_CONNECT_MS, _RUNNING_MS = 2_500, 50
#: For a cluster that does not say. Few, so that Spark is not chosen on a guess.
_ASSUMED_CORES = 8


@dataclass(frozen=True)
class SparkSite:
    address: str
    is_connect: bool
    cores: int
    #: Whether executors see this machine's files.
    shares_disk: bool
    startup_ms: float
    unavailable: str | None = None


def inspect_site(settings: Settings, is_leased: bool) -> SparkSite:
    """`is_leased` says that the context has used this Spark before."""
    running = sessions.running_session(settings)
    if running is not None and settings.master not in (None, sessions.address_of(running)):
        is_alike = is_local(settings.master or "") and is_local(sessions.address_of(running))
        running = running if is_alike and not sessions.is_ours(running) else None
    is_connect = settings.remote is not None or (running is not None and sessions.is_connect(running))
    address = sessions.address_of(running) if running is not None else settings.address or "local[*]"
    is_near = is_on_this_machine(address)
    cores = settings.cores or stated_cores(address, settings.options)
    if cores is None and running is not None and not is_connect:
        cores = running.sparkContext.defaultParallelism
    if running is not None or (is_connect and is_leased):
        startup_ms = _RUNNING_MS
    elif is_connect:
        startup_ms = _CONNECT_MS
    elif is_local(address):
        startup_ms = _WARM_JVM_MS if jvm.is_warm() else _COLD_MS
    else:
        startup_ms = _COLD_MS + _EXECUTORS_MS
    return SparkSite(
        address=address,
        is_connect=is_connect,
        cores=cores or (machine.available_cores() if is_near else _ASSUMED_CORES),
        shares_disk=is_near if settings.shared_disk is None else settings.shared_disk,
        startup_ms=startup_ms,
        unavailable=None if running is not None else _missing(is_connect),
    )


def _missing(is_connect: bool) -> str | None:
    extra = "spark-connect" if is_connect else "spark"
    for module in ("pyspark", "pandas", "grpc_status" if is_connect else "py4j"):
        if sys.modules.get(module) is None and (
            module in sys.modules or not importlib.util.find_spec(module)
        ):
            return f'Spark needs the "{extra}" extra. Install it with: {install_line(extra)}'
    home = os.environ.get("JAVA_HOME")
    if is_connect or shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        return None
    where = f"JAVA_HOME ({home}) holds none" if home else "there is none on PATH"
    return f"Spark needs Java, and {where}. Install Java 17 or newer, or use a spark_connect connection."
