"""What a new platform, store, format, source or sink builds on.

Register a Platform, a Plugin or a Store under the entry-point group `wayang_airflow.plugins`.
"""

from wayang_airflow.core.connections import Connection
from wayang_airflow.core.environment import JobEnvironment
from wayang_airflow.plan.operators import Operator
from wayang_airflow.plan.sinks import PendingWrite, Sink, Writer
from wayang_airflow.plan.sources import OpenSource, Scan, Source, Split
from wayang_airflow.platforms.base import (
    LOCAL_ARROW,
    Conversion,
    Cost,
    Data,
    Description,
    Engine,
    Executor,
    Platform,
    Plugin,
)
from wayang_airflow.storage.files.formats.base import Format
from wayang_airflow.storage.files.sinks import FileSink
from wayang_airflow.storage.files.sources import FileSource
from wayang_airflow.storage.stores import File, Store, Url
from wayang_airflow.types.elements import ElementType, records_of

__all__ = [
    "LOCAL_ARROW",
    "Connection",
    "Conversion",
    "Cost",
    "Data",
    "Description",
    "ElementType",
    "Engine",
    "Executor",
    "File",
    "FileSink",
    "FileSource",
    "Format",
    "JobEnvironment",
    "OpenSource",
    "Operator",
    "PendingWrite",
    "Platform",
    "Plugin",
    "Scan",
    "Sink",
    "Source",
    "Split",
    "Store",
    "Url",
    "Writer",
    "records_of",
]
