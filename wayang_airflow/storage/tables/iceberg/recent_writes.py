"""The ids of our last writes, in a table property, by which a writer learns whether its commit landed.

The list of snapshots cannot tell: Nessie lists only the current one, and any may have expired. Each of our
commits requires that the table is as its writer saw it, so none drops another's id unseen.
"""

from __future__ import annotations

from collections.abc import Mapping

PROPERTY = "wayang.recent-writes"
_KEPT = 50


def listed(properties: Mapping[str, str]) -> list[str]:
    """Oldest first."""
    return properties.get(PROPERTY, "").split()


def with_write(properties: Mapping[str, str], write_id: str) -> dict[str, str]:
    return {PROPERTY: " ".join([*listed(properties), write_id][-_KEPT:])}


def lists_all_since(before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    earlier, later = listed(before), listed(now)
    return earlier[-1] in later if earlier else len(later) < _KEPT
