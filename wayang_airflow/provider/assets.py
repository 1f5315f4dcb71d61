"""Tells a task's outlets what its sinks wrote."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from airflow.sdk import Asset, AssetAlias

_SAME_SCHEME = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az", "wasb": "az", "wasbs": "az"}
_URL = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_TOLD = ("snapshot_id", "version")


class AssetEvents:
    """A declared Asset gets the rows and snapshot of the sink that it names; an alias gets every sink."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._outlets = list(context.get("outlets") or ())
        self._events = context["outlet_events"]
        self._written: dict[str, dict[str, Any]] = {}
        self._extras: dict[str, dict[str, Any]] = {}
        self._ti = context.get("ti")
        #: The targets that a refresh left as they were.
        self._unchanged: set[str] = set()

    def add(self, sinks: list[dict[str, Any]]) -> None:
        for sink in sinks:
            if sink.get("rows") is None:  # only planned
                continue
            target = sink["target"]
            # An earlier try may have committed, and failed before its event.
            if sink.get("refresh") == "unchanged" and getattr(self._ti, "try_number", 1) <= 1:
                self._unchanged.add(target)
                continue
            is_new = target not in self._written
            written = self._written.setdefault(target, {"target": target, "rows": 0})
            written["rows"] += sink["rows"]
            written.update({key: sink[key] for key in _TOLD if sink.get(key) is not None})
            for outlet in self._outlets:
                if isinstance(outlet, AssetAlias) and is_new:
                    # The event holds `written` itself, so later writes to this target show in it.
                    self._events[outlet].add(self._asset_for(target), extra=written)
        self._tell_assets()
        if self._unchanged and self._ti is not None:
            # Airflow emits an event for each outlet that the task has when it ends.
            self._ti.task.outlets = [outlet for outlet in self._outlets if not self._is_unchanged(outlet)]

    def _is_unchanged(self, outlet: Any) -> bool:
        def stands_for(targets: Iterable[str]) -> bool:
            return any(len(self._assets()) == 1 or _names(outlet, target) for target in targets)

        return isinstance(outlet, Asset) and stands_for(self._unchanged) and not stands_for(self._written)

    def _assets(self) -> list[Asset]:
        return [outlet for outlet in self._outlets if isinstance(outlet, Asset)]

    def _asset_for(self, target: str) -> Asset:
        return Asset(f"file://{target}" if target.startswith("/") else target)

    def _tell_assets(self) -> None:
        assets = self._assets()
        for asset in assets:
            named = [written for target, written in self._written.items() if _names(asset, target)]
            if not named and len(assets) == 1:  # a task's only outlet stands for all that it writes
                named = list(self._written.values())
            if not named:
                continue
            extra = self._events[asset].extra
            for key in self._extras.get(asset.name, ()):
                extra.pop(key, None)
            told = (
                named[0] if len(named) == 1 else {"rows": sum(one["rows"] for one in named), "sinks": named}
            )
            # What the task's own code put there stays.
            self._extras[asset.name] = {key: value for key, value in told.items() if key not in extra}
            extra.update(self._extras[asset.name])


def _names(asset: Asset, target: str) -> bool:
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
