"""What a target keeps of its last refresh. It is committed with the rows, and rolls back with them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from wayang_airflow.storage.write.state import FileState, State

PART = "refresh"
_VERSION = 1
_LATER_SOURCES = "refresh-sources.json"


@dataclass
class LastRefresh:
    id: str
    #: The fingerprint: of the write and the settings, of each operator as written, and of each as typed.
    settings: str
    operators: list[str]
    translations: list[str] = field(default_factory=list)
    #: The position of each source.
    sources: list[dict[str, Any]] = field(default_factory=list)
    #: The attachment with each aggregate's partial results.
    totals: list[str] = field(default_factory=list)
    #: False once those have proved too many.
    keeps_totals: bool = True
    #: Whether no change of the sources could be taken in.
    is_always_full: bool = False
    #: Whether a function of this plan has given rows that its types or keys did not foresee.
    has_misfits: bool = False
    #: The time that the last full refresh took, and the bytes that its sources had.
    full_ms: int = 0
    full_size: int = 0
    #: For "full" and "incremental": the formulas' milliseconds for the last such refresh, and the true ones.
    times: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, state: State) -> LastRefresh | None:
        """One of another version only has a fingerprint that fits no plan."""
        if (stored := state.get(PART)) is None:
            return None
        return cls(**stored["record"]) if stored["version"] == _VERSION else cls("", "", [])

    def put(self, state: State) -> None:
        state.put(PART, {"version": _VERSION, "record": vars(self)})

    def put_later_sources(self, state: State, positions: list[dict[str, Any]]) -> None:
        """Notes versions of the sources that hold the same rows, for when the recorded ones have expired.

        An unchanged refresh commits nothing, so this is a file beside the state. Losing it costs one rebuild.
        """
        assert isinstance(state, FileState)
        note = {"version": _VERSION, "id": self.id, "sources": positions}
        state.folder.store.put((state.folder / _LATER_SOURCES).key, json.dumps(note).encode())

    def later_sources(self, state: State) -> list[dict[str, Any]] | None:
        try:
            note = json.loads(state.attachment(_LATER_SOURCES) or "{}")
        except ValueError:  # cut short, and so as good as lost
            return None
        return note["sources"] if (note.get("version"), note.get("id")) == (_VERSION, self.id) else None
