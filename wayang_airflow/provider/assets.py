"""Tells a task's outlets what its sinks wrote."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, unquote

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.definitions.asset import AssetRef

from wayang_airflow.provider import supervisor

_SAME_SCHEME = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az", "wasb": "az", "wasbs": "az"}
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_TOLD = ("snapshot_id", "version")


class AssetEvents:
    """A declared Asset gets the rows and snapshot of the sink that it names; an alias gets every sink."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._outlets = list(context.get("outlets") or ())
        self._events, self._ti = context["outlet_events"], context["ti"]
        #: By target, what its event says.
        self._written: dict[str, dict[str, Any]] = {}
        #: The targets that a refresh left as they were.
        self._unchanged: set[str] = set()
        #: By an asset's name, the keys of its event's extra that are ours.
        self._own_keys: dict[str, set[str]] = {}

    def add(self, sinks: list[dict[str, Any]]) -> None:
        for sink in sinks:
            if sink.get("rows") is None:  # only planned
                continue
            # An earlier try may have committed, and failed before its event.
            if sink.get("refresh") == "unchanged" and self._ti.try_number <= 1:
                self._unchanged.add(sink["target"])
            else:
                self._add_write(sink)
        if not (self._written or self._unchanged):
            return
        silent = []
        for outlet, event in self._declared:
            if targets := self._stands_for(event.key, self._written):
                self._fill(event, [self._written[target] for target in targets])
            elif self._stands_for(event.key, self._unchanged):
                silent.append(outlet)
        if self._unchanged:
            # Airflow emits an event for each outlet that the task has when it ends.
            self._ti.task.outlets = [outlet for outlet in self._outlets if outlet not in silent]

    @functools.cached_property
    def _declared(self) -> list[tuple[Any, Any]]:
        """Each outlet that is one asset, with its event. For an `Asset.ref`, Airflow is asked which."""
        assets = [outlet for outlet in self._outlets if isinstance(outlet, Asset | AssetRef)]
        return supervisor.ask(lambda: [(outlet, self._events[outlet]) for outlet in assets])

    def _add_write(self, sink: dict[str, Any]) -> None:
        target = sink["target"]
        if target not in self._written:
            self._written[target] = {"target": target, "rows": 0}
            for alias in (outlet for outlet in self._outlets if isinstance(outlet, AssetAlias)):
                # The event holds the dict itself, so later writes to this target show in it.
                self._events[alias].add(_asset_for(target), extra=self._written[target])
        self._written[target]["rows"] += sink["rows"]
        self._written[target].update({key: sink[key] for key in _TOLD if sink.get(key) is not None})

    def _stands_for(self, asset: Any, targets: Collection[str]) -> list[str]:
        """Those that it names. A task's only asset stands for them all, if it names none."""
        named = [target for target in targets if _names(asset, target)]
        return named if named or len(self._declared) > 1 else list(targets)

    def _fill(self, event: Any, writes: list[dict[str, Any]]) -> None:
        told = writes[0] if len(writes) == 1 else {"rows": sum(w["rows"] for w in writes), "sinks": writes}
        for key in self._own_keys.get(event.key.name, ()):
            event.extra.pop(key, None)
        # What the task's own code put there stays.
        ours = {key: value for key, value in told.items() if key not in event.extra}
        event.extra.update(ours)
        self._own_keys[event.key.name] = set(ours)


def _asset_for(target: str) -> Asset:
    uri = f"file://{target}" if target.startswith("/") else target
    try:
        return Asset(uri)
    except ValueError:  # an Airflow on MySQL takes only ASCII
        return Asset(quote(uri, safe=":/@="))


def _names(asset: Any, target: str) -> bool:
    """Whether the asset is the target, a folder above it, or a URI that ends in the table's name."""
    uri, place = _canonical(asset.uri), _canonical(target)
    if target == asset.name or place == uri or place.startswith(uri + "/"):
        return True
    return "/" not in target and ("." + uri.replace("/", ".")).endswith("." + target)


def _canonical(url: str) -> str:
    """One spelling for a place: no connection id, no account, no trailing slash."""
    match = _URL.fullmatch(unquote(url))
    if match is None:
        return url.rstrip("/")
    scheme, authority, path = match[1].lower(), match[2], match[3].rstrip("/")
    if scheme == "file":
        return path
    before, _, after = authority.rpartition("@")
    bucket = before if before and after.endswith(".windows.net") else after
    return f"{_SAME_SCHEME.get(scheme, scheme)}://{bucket}{path}"
