"""Where a Delta table names its state: in an application transaction, which checkpoints keep.

A RESTORE leaves those as they are, so the commits since ours are searched for one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from datetime import UTC, datetime

from wayang_airflow.storage.tables.delta.log import Action, Log, LogState
from wayang_airflow.storage.tables.model import RunRecord
from wayang_airflow.storage.write.state import Root

STATE = "wayang.2.state"
# Version 1, which is only read: three transactions for each run.
_RUN = "wayang.1.{run}.{part}"
_RETENTION = "delta.setTransactionRetentionDuration"
_YEAR_3000 = 32_503_680_000_000


def transaction(root: Root, settings: Mapping[str, str], now: int) -> Action:
    """Where the table drops old transactions, this one must never look old."""
    updated = _YEAR_3000 if _RETENTION in settings else now
    return {"txn": {"appId": STATE, "version": root.name, "lastUpdated": updated}}


def find_root(log: Log, state: LogState, read_root: Callable[[int], Root]) -> Root:
    root, version = read_root(state.transactions.get(STATE, 0)), state.version
    while root.name and (restored := _last_restored(log, root.position, version)) is not None:
        version = restored
        if version < root.position:
            earlier = log.replay(version)
            root = read_root(earlier.transactions.get(STATE, 0) if earlier else 0)
    return root


def run_record(state: LogState, run: str) -> RunRecord | None:
    names = [_RUN.format(run=run, part=part.name) for part in fields(RunRecord)]
    known = state.transactions
    return RunRecord(*(known.get(name, 0) for name in names)) if names[0] in known else None


def _last_restored(log: Log, after: int, upto: int) -> int | None:
    """The version that the last RESTORE between these two went back to."""
    for version, info in _infos(log, after, upto):
        if info.get("operation") == "RESTORE":
            asked = {
                k: v for k, v in (info.get("operationParameters") or {}).items() if v not in (None, "null")
            }
            if "version" in asked:
                return int(asked["version"])
            moment = _milliseconds(asked.get("timestamp") or asked["datetime"])
            return next(
                (v for v, past in _infos(log, -1, version - 1) if past.get("timestamp", 0) <= moment), 0
            )
    return None


def _infos(log: Log, after: int, upto: int) -> Iterator[tuple[int, Action]]:
    """Newest first, of the commits that the log still has."""
    for version, actions in sorted(log.commits(after, upto).items(), reverse=True):
        yield from ((version, action["commitInfo"]) for action in actions if action.get("commitInfo"))


def _milliseconds(moment: str) -> float:
    if str(moment).isdecimal():
        return int(moment)
    parsed = datetime.fromisoformat(moment.strip('"'))
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp() * 1000
