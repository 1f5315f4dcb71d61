"""Starts a classic Spark session, and the JVM under it."""

from __future__ import annotations

import atexit
import base64
import collections
import contextlib
import os
import site
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wayang_airflow.core import machine, secrets
from wayang_airflow.core.errors import PlatformError
from wayang_airflow.platforms.rows import modules
from wayang_airflow.platforms.spark import internals
from wayang_airflow.platforms.spark.settings import KEYTAB, KEYTAB_FILE, MASTER, is_local, is_on_this_machine

if TYPE_CHECKING:
    from subprocess import Popen

#: Settings that count only when the JVM is launched.
_LAUNCH_PREFIXES = (
    "spark.kerberos.",
    "spark.driver.memory",
    "spark.driver.extra",
    "spark.driver.defaultJavaOptions",
    "spark.jars",
    "spark.files",
    "spark.archives",
    "spark.submit.",
)
_NOISE = ("WARNING: Using incubator modules", "Setting default log level", "To adjust logging level")
_EXIT_SECONDS = 3
_PATH = "spark.executorEnv.PYTHONPATH"


class Jvm:
    """A JVM that we launched. Its output goes to our standard error, without secrets."""

    def __init__(self, options: Mapping[str, str]) -> None:
        from pyspark import SparkConf
        from pyspark.java_gateway import launch_gateway

        self.options = options
        self._owner = os.getpid()
        self._last_lines: collections.deque[str] = collections.deque(maxlen=10)
        logging = Path(__file__).with_name("log4j2.properties").as_uri()
        self._files = contextlib.ExitStack()
        conf = SparkConf(loadDefaults=False).setAll(_spark_settings(options))
        if KEYTAB in options:
            keytab = self._files.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
            keytab.write(base64.b64decode(options[KEYTAB]))
            conf.set(KEYTAB_FILE, keytab.name)
        conf.setIfMissing("spark.driver.defaultJavaOptions", f"-Dlog4j2.configurationFile={logging}")
        reading, writing = os.pipe()
        forwarder = threading.Thread(target=self._forward, args=(reading,), daemon=True, name="spark-output")
        forwarder.start()
        try:
            try:
                self.gateway = launch_gateway(conf, {"stdout": writing, "stderr": writing})
            finally:
                os.close(writing)
        except BaseException as error:
            import subprocess

            self._files.close()
            # PySpark gives up the process only once it is ready.
            for frame, _ in traceback.walk_tb(error.__traceback__):
                if isinstance(process := frame.f_locals.get("proc"), subprocess.Popen):
                    _end_process(process)
            if not isinstance(error, Exception):
                raise
            forwarder.join(1)
            said = " ".join(self._last_lines) or secrets.redact(str(error))
            raise PlatformError(
                f"Spark's JVM did not start: {said} Check the spark.driver settings, "
                "and that JAVA_HOME or PATH leads to Java 17 or newer."
            ) from None
        internals.use_gateway(self.gateway)
        atexit.register(self.end)

    def end(self) -> None:

        atexit.unregister(self.end)
        if os.getpid() != self._owner:
            return
        if internals.current_gateway() is self.gateway:
            internals.expect_hang_up()
            internals.use_gateway(None)
        self.gateway.shutdown()
        _end_process(self.gateway.proc)
        self._files.close()

    @property
    def is_alive(self) -> bool:
        return self._owner == os.getpid() and self.gateway.proc.poll() is None

    def _forward(self, descriptor: int) -> None:
        with open(descriptor, errors="replace") as output:
            for line in output:
                if line.strip() and not line.startswith(_NOISE):
                    self._last_lines.append(secrets.redact(line.strip()))
                    with contextlib.suppress(ValueError, OSError):  # our own stream was closed
                        sys.stderr.write(secrets.redact(line))


def _spark_settings(options: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in options.items() if key != KEYTAB]


def _end_process(process: Popen[bytes]) -> None:
    import subprocess  # every job loads this module, to ask whether a JVM is warm

    process.terminate()  # the JVM then removes its scratch files
    try:
        process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    if process.stdin is not None:
        process.stdin.close()


_launched: Jvm | None = None


def is_warm() -> bool:
    """Whether a JVM is waiting for a session."""
    return _launched is not None and _launched.is_alive


def has_died(session: Any) -> bool:
    """Whether its JVM has gone, or Spark has stopped it, as when a master removes the application."""
    if _launched is not None and not _launched.is_alive:
        return True
    from py4j.protocol import Py4JError

    try:
        return bool(internals.java_context(session).sc().isStopped())
    except (Py4JError, OSError):  # it is on its way out
        if _launched is not None:
            _end_process(_launched.gateway.proc)
        return True


def abandon_start() -> None:
    """Called from another thread. A session may wait a minute or more for a master."""
    if _launched is not None:
        _launched.gateway.proc.terminate()


def start_session(master: str, options: Mapping[str, str]) -> Any:
    """A new session, with our defaults under `options`. No other may be running in this process."""
    global _launched
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    if master == "local[*]":  # the JVM would count the machine's cores, not the container's
        master = f"local[{machine.available_cores()}]"
    python = options.get("spark.pyspark.python") or _python_for(master)
    options = {**_defaults(master), **_daemon_settings(master, python, options), **options, MASTER: master}
    # These go on a command line, which every user of the machine can read.
    at_launch = {
        key: value
        for key, value in options.items()
        if (key.startswith(_LAUNCH_PREFIXES) or not is_local(master))
        and not secrets.is_secret_name(key)
        and secrets.redact(value) == value
    }
    if KEYTAB in options:
        at_launch[KEYTAB] = options[KEYTAB]
    if _launched is not None and (_launched.options != at_launch or not _launched.is_alive):
        _end_jvm()
    # Under spark-submit, the JVM started us.
    if internals.current_gateway() is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
        _launched = Jvm(at_launch)
    try:
        context = SparkContext(conf=SparkConf().setAll(_spark_settings(options)))
    except BaseException:
        _end_jvm()
        raise
    context.pythonExec = python
    return SparkSession(context)


def stop_session(session: Any, keep_jvm: bool) -> None:
    """A local session's JVM may wait for the next one, which then starts in a fraction of the time."""

    if _launched is not None and not _launched.is_alive:
        internals.forget(session)
    else:
        session.stop()
    if _launched is not None and (not keep_jvm or MASTER in _launched.options):
        _end_jvm()


def _python_for(master: str) -> str:
    """The interpreter of the workers: ours, where they can see it."""
    return os.environ.get("PYSPARK_PYTHON") or (sys.executable if is_on_this_machine(master) else "python3")


def _end_jvm() -> None:
    global _launched
    if _launched is not None:
        _launched.end()
        _launched = None


def _daemon_settings(master: str, python: str, options: Mapping[str, str]) -> dict[str, str]:
    """Our daemon needs our own interpreter, and a system on which forking after its imports is safe."""
    if not (is_local(master) and python == sys.executable and sys.platform == "linux") or _PATH in options:
        return {}
    homes = [place.parent for name in ("wayang_airflow", "pyspark") for place in modules.locations(name)]
    if len(homes) != 2:  # one of them is in a zip file, as under spark-submit
        return {}
    elsewhere = [str(home) for home in homes if str(home) not in site.getsitepackages()]
    settings = {"spark.python.daemon.module": f"{__package__}.daemon"}
    return {**settings, _PATH: os.pathsep.join(elsewhere)} if elsewhere else settings


def _defaults(master: str) -> dict[str, str]:
    defaults = {
        "spark.app.name": "wayang-airflow",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Results are streamed to disk as they come, so their total size does not matter.
        "spark.driver.maxResultSize": "0",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.warehouse.dir": os.path.join(tempfile.gettempdir(), "spark-warehouse"),
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # With it, executors ask the driver for each class that generated code might name.
        "spark.sql.artifact.isolation.enabled": "false",
    }
    if is_on_this_machine(master):
        defaults |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    if is_local(master):
        defaults |= {
            "spark.driver.memory": f"{max(512, machine.available_memory() // 2 >> 20)}m",
            "spark.sql.shuffle.partitions": str(4 * machine.available_cores()),
        }
    return defaults
