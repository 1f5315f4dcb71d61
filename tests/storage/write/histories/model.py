"""What a target must hold, in plain Python. It knows who wrote each row, which no target stores."""

from collections import Counter
from dataclasses import dataclass, field, replace

from tests.storage.write.histories.steps import INCREMENTAL


@dataclass(frozen=True)
class State:
    """A rollback restores all of it."""

    #: Each row, with the write that owns it.
    held: tuple = ()
    #: The rows that each write has brought.
    brought: dict = field(default_factory=dict)
    #: The ids that another tool has deleted.
    erased: frozenset = frozenset()
    #: For a write that was told to keep its earlier rows, what each of its attempts has brought.
    kept: dict = field(default_factory=dict)
    #: The writes from before an append found the target empty, as when a truncated table is loaded again.
    emptied: frozenset = frozenset()
    #: For each file that "only_new" has taken, the write that took it.
    taken: dict = field(default_factory=dict)

    @property
    def rows(self):
        return sorted(row for row, _ in self.held)

    def owned(self, write):
        return [row for row, owner in self.held if owner == write]

    def without(self, goes):
        return replace(self, held=tuple(each for each in self.held if not goes(*each)))

    def adding(self, rows, write, brought=None):
        held = (*self.held, *((row, write) for row in rows))
        brought = {**self.brought, write: sorted(brought or rows)}
        return replace(self, held=held, brought=brought, emptied=self.emptied - {write})


@dataclass(frozen=True)
class Verdict:
    situation: str
    #: Where the rules leave a choice, there are several. With none, the write must be refused.
    right: list
    may_refuse: bool


def _rows_of(attempt, state):
    """What the job brings."""
    ids = {row.id for row in state.rows}
    if attempt.job == "anti-join":
        return [row for row in attempt.rows if row.id not in ids]
    return [row for row in attempt.rows if attempt.job not in INCREMENTAL or row.id > max(ids, default=0)]


def _only_new(state, write, inbox, on_rerun):
    own = [name for name, taker in state.taken.items() if taker == write]
    names = own or [name for name in inbox if name not in state.taken]
    if not inbox.keys() >= {*own}:
        return Verdict("only_new, its files are gone", [state], bool(inbox.keys() & {*own}))
    new = [row for name in names for row in inbox[name]]
    found = _append(
        replace(state, taken=state.taken | dict.fromkeys(names, write)), write, new, False, on_rerun
    )
    return replace(found, situation=f"only_new, {found.situation}")


def verdict(state, write, attempt, inbox, on_rerun):
    if attempt.job == "only_new":
        return _only_new(state, write, inbox, on_rerun)
    new = _rows_of(attempt, state)
    if attempt.job == "append" or attempt.job in INCREMENTAL:
        return _append(state, write, new, attempt.job in INCREMENTAL, on_rerun)
    ids, days = Counter(row.id for row in new), {row.day for row in new}
    goes = {
        "overwrite": lambda row, owner: True,
        "replace_file": lambda row, owner: True,
        "where": lambda row, owner: row.day == attempt.day,
        "upsert": lambda row, owner: row.id in ids,
        "overwrite_partitions": lambda row, owner: row.day in days or (owner == write and on_rerun != "keep"),
    }[attempt.job]
    after = state.without(goes).adding(new, write)
    if attempt.job == "upsert" and any(
        count > 1 for count in Counter(r.id for r in state.rows if r.id in ids).values()
    ):
        return Verdict("upsert of an ambiguous key", [], True)
    if not new and attempt.job in ("overwrite", "overwrite_partitions") and on_rerun != "replace":
        return Verdict(f"{attempt.job} with no rows", [state], True)
    leaves_partitions = attempt.job == "overwrite_partitions" and any(
        row.day not in days for row in state.brought.get(write, ())
    )
    return Verdict(attempt.job + " of fewer partitions" * leaves_partitions, [after], leaves_partitions)


def _append(state, write, new, reads_target, on_rerun):
    state = state if state.held else replace(state, emptied=frozenset(state.brought), kept={})
    earlier, owned = state.brought.get(write, []), state.owned(write)
    others = replace(state.without(lambda row, owner: owner == write), kept={**state.kept, write: []})
    added, replaced = state.adding(new, write, earlier + new), others.adding(new, write)
    missing = Counter(earlier) - Counter(owned)
    if not earlier:
        return Verdict("first append", [added], False)
    if on_rerun == "keep" and not new:
        return Verdict("keep", [state], False)
    if on_rerun == "keep":
        attempts = [*(state.kept.get(write) or [earlier]), sorted(new)]
        return Verdict("keep", [replace(added, kept={**state.kept, write: attempts})], False)
    if on_rerun == "replace":
        return Verdict("replace", [replaced], True)
    if write in state.emptied:
        stays_erased = bool(sorted(new) == earlier and state.erased)
        may_refuse = bool(state.held) or sorted(new) != earlier
        return Verdict("rerun after the target was emptied", [replaced, *[state] * stays_erased], may_refuse)
    if sorted(new) in state.kept.get(write, ()):
        return Verdict("same rows as a kept attempt", [state], bool(Counter(new) - Counter(owned)))
    if reads_target and not new:
        return Verdict("incremental rerun, nothing new", [state], False)
    if reads_target:
        return Verdict("incremental rerun, new rows", [added, *[state] * (sorted(new) == earlier)], True)
    ids = {row.id for row in state.rows}
    if sorted(new) == earlier:
        if not Counter(new) - Counter(state.rows):
            return Verdict("same rows, all held", [state], False)
        if owned:
            is_erased = all(row.id in state.erased for row in missing)
            return Verdict(
                "same rows, some " + ("erased" if is_erased else "replaced"), [state], not is_erased
            )
        is_settled = all(row.id in ids | state.erased for row in new) or any(row in state.rows for row in new)
        return Verdict("same rows, none held", [state] * is_settled, True)
    if not new:
        return Verdict("rerun with no rows", [state] * (not owned), True)
    # A row that was deleted may come back or not. One that lives on under other values must not be doubled.
    superseded = {row.id for row in missing} & {row.id for row in others.rows}
    candidates = (new, [row for row in new if row not in missing])
    right = [
        others.adding(rows, write, new) for rows in candidates if superseded.isdisjoint(r.id for r in rows)
    ]
    fate = "changed" if missing else "kept" if state.kept.get(write) else "held"
    return Verdict(f"other rows, earlier ones {fate}", right, True)
