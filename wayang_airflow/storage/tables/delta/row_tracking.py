"""Row tracking: every row of a new file gets an id that no row has had."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence

from wayang_airflow.storage.tables.delta import protocol
from wayang_airflow.storage.tables.delta.log import Action, LogState
from wayang_airflow.storage.tables.model import TableFile

_DOMAIN, _HIGHEST = "delta.rowTracking", "rowIdHighWaterMark"


def assign(state: LogState, files: Sequence[TableFile]) -> tuple[list[Action], list[Action]]:
    """For the commit after `state`: more members for the `add` of each file, and further actions."""
    is_suspended = state.settings.get("delta.rowTrackingSuspended", "").lower() == "true"
    if is_suspended or not (files and protocol.has_feature(state.protocol, "rowTracking")):
        return [{} for _ in files], []
    first = json.loads(state.domains.get(_DOMAIN, "{}")).get(_HIGHEST, -1) + 1
    *starts, end = itertools.accumulate((file.rows or 0 for file in files), initial=first)
    domain = {"domain": _DOMAIN, "configuration": json.dumps({_HIGHEST: end - 1}), "removed": False}
    members = [{"baseRowId": start, "defaultRowCommitVersion": state.version + 1} for start in starts]
    return members, [{"domainMetadata": domain}]
