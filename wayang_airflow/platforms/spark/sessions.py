"""Shares Spark sessions among jobs and contexts. A process can hold only one classic session."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.core.errors import ConfigurationError
from wayang_airflow.core.extras import require
from wayang_airflow.platforms.spark import internals, jvm
from wayang_airflow.platforms.spark.settings import Settings, is_local, with_sql_settings

_DEFAULT_MASTER = "local[*]"
_HARMLESS = ("spark.app.name", "spark.ui.", "spark.log.level")
# Without it a client takes ten minutes to give up on a server that is not there.
_CONNECT_RETRIES = {"max_retries": 6, "initial_backoff": 100, "backoff_multiplier": 2, "max_backoff": 3000}


@dataclass(eq=False)
class Cluster:
    """A running SparkContext or Connect session, with what has been sent to it."""

    root: Any
    address: str
    is_connect: bool
    #: What we started it with; None when it is the user's.
    started_with: Mapping[str, str] | None
    contexts: set[Lease] = field(default_factory=set)
    jobs: int = 0
    #: Names of the files that its executors already have.
    shipped: set[str] = field(default_factory=set)
    shipping_lock: threading.Lock = field(default_factory=threading.Lock)
    has_our_package: bool = False
    was_cancelled: bool = False

    @property
    def is_running(self) -> bool:
        return not self.root.is_stopped if self.is_connect else internals.java_context(self.root) is not None

    def cores(self) -> int | None:
        return None if self.is_connect else self.root.sparkContext.defaultParallelism


_lock = threading.RLock()
_classic: Cluster | None = None


def _after_fork() -> None:
    global _lock, _classic
    _lock, _classic = threading.RLock(), None


os.register_at_fork(after_in_child=_after_fork)


def running_session(settings: Settings) -> Any:
    """The session in this process that a job with these settings would use, if there is one."""
    classic = internals.current_session(is_connect=False) if settings.remote is None else None
    if classic is not None and internals.java_context(classic) is not None:
        return classic
    remote = internals.current_session(is_connect=True) if settings.address is None else None
    return None if remote is None or remote.is_stopped else remote


def is_ours(session: Any) -> bool:
    return _classic is not None and _classic.root is session and _classic.started_with is not None


def is_connect(session: Any) -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


def address_of(session: Any) -> str:
    return (
        f"sc://{internals.connect_endpoint(session)}" if is_connect(session) else session.sparkContext.master
    )


class Lease:
    """One context's hold on Spark. A session that we started stops when its last lease is closed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster: Cluster | None = None
        self._session: Any = None

    @staticmethod
    def key(settings: Settings) -> tuple[Any, ...]:
        return ("spark", settings.master, settings.remote, tuple(sorted(settings.options.items())))

    @contextlib.contextmanager
    def job(self, env: JobEnvironment) -> Iterator[tuple[Cluster, Any]]:
        """The cluster, and a session on it that has the context's SQL settings."""
        with _lock:
            _forget_if_dead()
            if self._cluster is None or not self._cluster.is_running:
                with _in_use(_classic):
                    self._attach(env)
            cluster, session = self._cluster, self._session
            assert cluster is not None
            cluster.jobs += 1
        try:
            yield cluster, session
        finally:
            with _lock:
                cluster.jobs -= 1
                cluster.was_cancelled |= env.cancellation.cancelled
                _stop_if_unused(cluster)

    def close(self) -> None:
        with _lock:
            cluster, session, self._cluster, self._session = self._cluster, self._session, None, None
            if cluster is None:
                return
            if cluster.is_connect and session is not None and session is not cluster.root:
                session.stop()
            cluster.contexts.discard(self)
            _stop_if_unused(cluster)

    def _attach(self, env: JobEnvironment) -> None:
        # We exchange only Arrow batches with PySpark, so its doubts about pandas do not concern us.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        warnings.filterwarnings("ignore", "The SQL config 'spark.sql.parser.escapedStringLiterals'")
        require("pyspark.sql", "spark", "Spark")
        # These repeat, as JSON and with the data in it, every error that we raise anyway.
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            sys.modules["pyspark.logger"].PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)
        settings, running = self._settings, running_session(self._settings)
        if settings.remote is not None:
            cluster = _connect(settings, env)
        elif running is not None and is_connect(running):
            cluster = Cluster(running, address_of(running), True, None)
        else:
            cluster = _classic_cluster(settings, env)
        cluster.contexts.add(self)
        self._cluster = cluster
        try:
            self._session = _session_with(cluster, settings.options)
        except BaseException:
            self.close()
            raise


@contextlib.contextmanager
def _in_use(cluster: Cluster | None) -> Iterator[None]:
    """The collector may close a forgotten context on this very thread, and with it the session."""
    if cluster is None:
        yield
        return
    cluster.contexts.add(stand_in := Lease(Settings()))
    try:
        yield
    finally:
        cluster.contexts.discard(stand_in)
        _stop_if_unused(cluster)


def has_ended(cluster: Cluster) -> bool:
    with _lock:
        _forget_if_dead()
        return not cluster.is_running


def _forget_if_dead() -> None:
    """The next job then starts a new session."""
    if _classic and is_ours(_classic.root) and _classic.is_running and jvm.has_died(_classic.root):
        jvm.stop_session(_classic.root, keep_jvm=False)


def _stop_if_unused(cluster: Cluster) -> None:
    if not cluster.contexts and not cluster.jobs:
        _stop(cluster)


def _stop(cluster: Cluster) -> None:
    _forget_if_dead()
    if cluster.started_with is None or not cluster.is_running:
        return
    if cluster.is_connect:
        cluster.root.stop()
    else:
        jvm.stop_session(cluster.root, keep_jvm=not cluster.was_cancelled)


def _connect(settings: Settings, env: JobEnvironment) -> Cluster:
    """Not through the builder, which would switch the whole process to Connect."""
    connect = require("pyspark.sql.connect.session", "spark-connect", "Spark Connect")
    retries = require("pyspark.sql.connect.client.retries", "spark-connect", "Spark Connect")
    session = connect.SparkSession(settings.remote)
    session.client.set_retry_policies([retries.DefaultPolicy(**_CONNECT_RETRIES)])
    try:
        for key, value in with_sql_settings(settings.options).items():
            if session.conf.isModifiable(key) or key.startswith("spark.hadoop."):
                session.conf.set(key, value)
            elif not key.startswith(_HARMLESS):
                env.warn(f"{key} has no effect over Spark Connect. Set it where the server is started.")
    except BaseException:
        session.client.close()
        raise
    return Cluster(session, address_of(session), True, settings.options)


def _classic_cluster(settings: Settings, env: JobEnvironment) -> Cluster:
    global _classic
    from pyspark.sql import SparkSession

    if _classic is None or not _classic.is_running:
        context = internals.current_context()
        session = running_session(settings) or (context and SparkSession(context))
        _classic = Cluster(session, address_of(session), False, None) if session else None
    if _classic is not None:
        differing = _differences(_classic, settings)
        if not differing:
            return _classic
        if _classic.started_with is None and "spark.master" not in differing:
            env.warn(f"The Spark session that was already running does not have your {', '.join(differing)}.")
            return _classic
        if _classic.started_with is None or _classic.jobs:
            owner = "started outside Wayang" if _classic.started_with is None else "busy with another job"
            raise ConfigurationError(
                f"A process can hold only one Spark session. The one on {_classic.address} is {owner}, "
                f"and this context asks for another {', '.join(differing)}. Give both the same settings, "
                "end one before the other starts, or use Spark Connect."
            )
        _stop(_classic)  # its contexts start their own again when they need it
    master = settings.master or _DEFAULT_MASTER
    options = with_sql_settings(settings.options)
    with env.cancellation.interrupting(jvm.abandon_start):
        _classic = Cluster(jvm.start_session(master, options), master, False, settings.options)
    return _classic


def _differences(cluster: Cluster, settings: Settings) -> list[str]:
    """The settings that a running session does not have, and cannot take on."""
    conf = internals.live_conf(cluster.root)
    differing = [
        key
        for key, value in settings.options.items()
        if value not in (conf.get(key), (cluster.started_with or {}).get(key))  # Spark adds to some
        and not key.startswith(_HARMLESS)
        and not cluster.root.conf.isModifiable(key)
    ]
    if cluster.started_with is None:  # any local session will do for a context that asks for one
        fits = settings.master is None or (is_local(settings.master) and is_local(cluster.address))
    else:
        fits = cluster.address == (settings.master or _DEFAULT_MASTER) or (
            settings.master is None and is_local(cluster.address)
        )
    return differing if fits or settings.master == cluster.address else ["spark.master", *differing]


def _session_with(cluster: Cluster, options: Mapping[str, str]) -> Any:
    """The cluster's own session if it has these settings, else a copy of it that does."""
    root = cluster.root
    wanted = with_sql_settings({key: value for key, value in options.items() if root.conf.isModifiable(key)})
    changes = {key: value for key, value in wanted.items() if root.conf.get(key) != value}
    foreign = [key for key in cluster.started_with or () if key not in wanted and root.conf.isModifiable(key)]
    if not changes and not foreign:
        return root
    session = root.cloneSession() if cluster.is_connect else internals.clone(root)
    for key in foreign:
        session.conf.unset(key)
    for key, value in changes.items():
        session.conf.set(key, value)
    return session
