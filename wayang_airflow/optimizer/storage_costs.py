"""What files and tables cost beside an engine's own work: parsing, encoding, requests and commits.

Every platform runs the same readers and writers, so only the number of cores differs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from wayang_airflow.optimizer.calibration import AS_GIVEN, Parts
from wayang_airflow.plan.sinks import SinkWork
from wayang_airflow.plan.sources import Scan
from wayang_airflow.platforms.base import Work
from wayang_airflow.storage.stores.throttle import DUCKDB_REQUESTS_AT_ONCE, REQUESTS_AT_ONCE

#: Stands where a CostTerm has its channel.
STORAGE = "storage"

# For each byte of text. One thread does a whole compressed file.
_NS_TO_PARSE = {"CSV": 4.0, "JSON": 6.0}
_NS_TO_UNPACK = {"gzip": 4.0, "zip": 4.0, "zstd": 1.5, "lz4": 0.5, "xz": 15.0, "bz2": 30.0}
_NS_TO_PACK = {"gzip": 50.0, "zip": 50.0, "zstd": 5.0, "lz4": 3.0, "xz": 600.0, "bz2": 80.0}
# For each value.
_NS_TO_ENCODE = {"Parquet": 25.0, "CSV": 50.0, "JSON": 50.0}
_NS_TO_ENCODE_OTHERS, _NS_TO_PARTITION = 70.0, 12.0
# To read a value of a file that is rewritten, and take the removed rows out.
_NS_TO_CARRY = 30.0
_MS_TO_OPEN, _MS_TO_CREATE = 0.5, 1.0
_MS_TO_COMMIT = {"file": 1.0, "folder": 5.0, "table": 30.0}
# A request takes the processor for a moment, and then waits.
_MS_TO_SEND, _MS_TO_ANSWER = 1.0, 30.0
_REQUESTS_TO_CREATE, _ROUND_TRIPS_TO_COMMIT = 2, 8
_ASSUMED_PARTITIONS = 30
_STORED_SHARE = 0.3


def reading(scan: Scan, cores: float, in_process: bool) -> Parts:
    parts = [
        *_by_name("parse", _NS_TO_PARSE, scan.text_bytes, cores),
        *_by_name("unpack", _NS_TO_UNPACK, scan.text_bytes, min(cores, max(scan.files_read, 1))),
        ((STORAGE, "file", "open"), scan.files_read * _MS_TO_OPEN / cores),
    ]
    if not scan.remote:
        return parts
    if scan.native and in_process:
        # After the footer, DuckDB asks for each column. A small file has come whole.
        large = sum(not file.store.is_small(file) for file in scan.native.filesystem.files)
        parts += _requests(large * len(scan.type.leaves), 1, DUCKDB_REQUESTS_AT_ONCE)
    return parts + _requests(scan.files_read, *_senders(cores, in_process))


def writing(sink: SinkWork, work: Work, cores: float, in_process: bool) -> Parts:
    """`work.size` is that of the rows in memory."""
    rows = sum(work.input_rows)
    carried = max(sink.columns - work.columns, 0)
    values = rows * (work.columns + carried) / 1e6
    known = sink.format if sink.format in _NS_TO_ENCODE else "other"
    files = min(rows, _ASSUMED_PARTITIONS) if sink.is_partitioned else 1
    packers = cores if sink.codec == "gzip" else 1
    parts = [
        ((STORAGE, known, "encode"), values * _NS_TO_ENCODE.get(known, _NS_TO_ENCODE_OTHERS) / cores),
        *_by_name("pack", _NS_TO_PACK, {sink.codec or "": work.size}, packers),
    ]
    if carried:
        parts.append(((STORAGE, known, "carry"), rows * carried * _NS_TO_CARRY / 1e6 / cores))
    if sink.is_partitioned:
        parts.append(((STORAGE, "partitions", "split"), values * _NS_TO_PARTITION / cores))
    if sink.commit is not None:
        parts.append(((STORAGE, "file", "create"), files * _MS_TO_CREATE))
        parts.append(((STORAGE, sink.commit, "commit"), _MS_TO_COMMIT[sink.commit]))
    if sink.is_remote:
        parts += _requests(files * _REQUESTS_TO_CREATE, *_senders(cores, in_process))
        parts.append((AS_GIVEN, _ROUND_TRIPS_TO_COMMIT * _MS_TO_ANSWER))
    return parts


def bytes_sent(sink: SinkWork, work: Work) -> float:
    is_packed = sink.format == "Parquet" or sink.codec is not None
    return work.size * (_STORED_SHARE if is_packed else 1) if sink.is_remote else 0


def _by_name(verb: str, nanoseconds: Mapping[str, float], sizes: Mapping[str, float], cores: float) -> Parts:
    return [
        ((STORAGE, name, verb), size * nanoseconds[name] / 1e6 / cores)
        for name, size in sizes.items()
        if name in nanoseconds
    ]


def _senders(cores: float, in_process: bool) -> tuple[float, float]:
    """One process has many under way, but sends them on one core. A cluster's tasks each wait for theirs."""
    return (1, REQUESTS_AT_ONCE) if in_process else (cores, cores)


def _requests(count: float, senders: float, at_once: float) -> Parts:
    return [(AS_GIVEN, count * _MS_TO_SEND / senders + math.ceil(count / at_once) * _MS_TO_ANSWER)]
