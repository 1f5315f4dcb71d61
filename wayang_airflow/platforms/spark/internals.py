"""What we use of PySpark beyond its public API. Check this file first when PySpark is upgraded."""

from __future__ import annotations

import contextlib
import struct
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


def current_session(is_connect: bool) -> Any:
    """The process's session of that kind, running or not. The public look-ups import PySpark or ask Java."""
    module = sys.modules.get("pyspark.sql.connect.session" if is_connect else "pyspark.sql.session")
    cls = getattr(module, "SparkSession", None)
    return getattr(cls, "_default_session" if is_connect else "_instantiatedSession", None)


def current_context() -> Any:
    from pyspark import SparkContext

    return SparkContext._active_spark_context


def current_gateway() -> Any:
    from pyspark import SparkContext

    return SparkContext._gateway


def use_gateway(gateway: Any) -> None:
    """The next context is made in this JVM; with None, in a new one."""
    from pyspark import SparkContext

    SparkContext._gateway, SparkContext._jvm = gateway, gateway and gateway.jvm


def forget(session: Any) -> None:
    """What `stop` does on the Python side, for a session whose JVM has gone."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    session.sparkContext._jsc = SparkContext._active_spark_context = None
    SparkSession._instantiatedSession = SparkSession._activeSession = None


def expect_hang_up() -> None:
    """When a JVM ends under a context that was not stopped, its accumulator server prints a traceback."""
    if (server := getattr(current_context(), "_accumulatorServer", None)) is not None:
        server.handle_error = lambda request, address: None


def java_context(session: Any) -> Any:
    """None once the session was stopped from Python."""
    return session.sparkContext._jsc


def live_conf(session: Any) -> Any:
    """`getConf` copies it key by key."""
    return session.sparkContext._conf


def scratch_folder(session: Any) -> str:
    """It lasts as long as the session."""
    return str(session.sparkContext._temp_dir)


def clone(session: Any) -> Any:
    return type(session)(session.sparkContext, session._jsparkSession.cloneSession())


def activate(session: Any) -> None:
    """Make it this thread's active session in the JVM."""
    session._jsparkSession.setActiveSession(session._jsparkSession)


def add_jar(session: Any, path: str) -> None:
    session._jsparkSession.sessionState().resourceLoader().addJar(path)


def unpipelined(rdd: Any) -> Any:
    """The same data as a plain RDD, which Python does not fuse with the steps that follow."""
    from pyspark import RDD

    return RDD(rdd._jrdd, rdd.ctx, rdd._jrdd_deserializer)


def checkpointed_rows(frame: Any) -> Any:
    """A Java RDD that keeps the frame's rows once it is computed."""
    return frame._jdf.localCheckpoint(False).logicalPlan().rdd()


def frame_over(rows: Any, like: Any) -> Any:
    session = like.sparkSession
    return type(like)(
        session._jsparkSession.internalCreateDataFrame(rows, like._jdf.schema(), False), session
    )


def map_in_arrow(frame: Any, function: Callable[[Any], Any], schema: Any) -> Any:
    """As `mapInArrow`, which uses no pandas, yet from PySpark 4.1 refuses the one that Airflow 3.1 pins."""
    from pyspark.sql.udf import UserDefinedFunction
    from pyspark.util import PythonEvalType

    if "_jdf" not in vars(frame):  # Spark Connect
        return frame.mapInArrow(function, schema)
    udf = UserDefinedFunction(function, schema, evalType=PythonEvalType.SQL_MAP_ARROW_ITER_UDF)
    call: Any = udf(*(frame[name] for name in frame.columns))
    return type(frame)(frame._jdf.mapInArrow(call._jc, False, None), frame.sparkSession)


def stream_batches(frame: Any, store: Callable[[pa.RecordBatch], T]) -> list[T]:
    """The JVM sends batches as partitions finish, and then their order."""
    import pyarrow as pa
    from pyspark.errors.exceptions.captured import unwrap_spark_exception
    from pyspark.util import local_connect_and_auth

    def load_stream(stream: Any) -> list[T]:
        stored = [store(batch) for batch in pa.ipc.open_stream(stream)]
        [count] = struct.unpack("!i", stream.read(4))
        return [stored[index] for index in struct.unpack(f"!{count}i", stream.read(4 * count))]

    port, secret, server = frame._jdf.collectAsArrowToPython()
    try:
        stream, connection = local_connect_and_auth(port, secret)
        with connection, stream:
            connection.settimeout(None)  # the first partition may take any time
            return load_stream(stream)
    finally:
        with unwrap_spark_exception():
            server.getResult()


def remote_stack_trace(error: BaseException) -> str:
    return getattr(error, "_stackTrace", None) or ""


def connect_endpoint(session: Any) -> str:
    return str(session.client._builder.endpoint)


def connect_batches(frame: Any) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa

    client = frame.sparkSession.client
    parts = client.to_table_as_iterator(frame._plan.to_proto(client), {})
    return (batch for part in parts if isinstance(part, pa.Table) for batch in part.to_batches())


@contextlib.contextmanager
def connect_activated(session: Any) -> Iterator[None]:
    active = type(session)._active_session
    before, active.session = getattr(active, "session", None), session
    try:
        yield
    finally:
        active.session = before
