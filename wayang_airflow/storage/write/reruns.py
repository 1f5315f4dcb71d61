"""What becomes of the rows that a run wrote before.

Under `on_rerun="auto"` they are replaced where that is surely right, left where that is surely right, and
otherwise the write is refused. docs/reruns.md has the table.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from wayang_airflow.storage.write import kinship, reads, refusals
from wayang_airflow.storage.write.digests import Tally
from wayang_airflow.storage.write.holdings import Holding, Holdings, Search, hashes_in, removals_of
from wayang_airflow.storage.write.kinship import Kinship
from wayang_airflow.storage.write.ledger import OWNERS, Entry, Ledger
from wayang_airflow.storage.write.modes import WriteMode
from wayang_airflow.storage.write.refusals import Unsettled, counted
from wayang_airflow.storage.write.target import Removals, Target, tally_of

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment

log = logging.getLogger("wayang_airflow")

_ADDING = ("append", "error")
_CANNOT = "cannot find those rows either"
_OWN_KEY = 'run_key="{{ run_id }}"'


@dataclass
class Settlement:
    """Whether the new rows go in, and which old ones go out."""

    adds: bool = True
    removals: Removals = field(default_factory=dict)
    #: For the log, once it is committed.
    note: str = ""
    #: The id of another run's write that stands for this one.
    matched: str | None = None
    #: Whether earlier writes are left for the attempt to bring again.
    has_leftovers: bool = False


class Rerun:
    """One write of a run, against one version of its target. It notes what it decides in the ledger."""

    def __init__(
        self,
        new: Entry,
        hashes: np.ndarray | None,
        mode: WriteMode,
        target: Target,
        ledger: Ledger,
        env: JobEnvironment,
        retakes: str | None,
    ) -> None:
        """`retakes` is as in Riders. With the very same inputs, no rows is a correction like any other."""
        self._new, self._retakes = new, retakes
        self._mode = replace(mode, allow_empty=True) if retakes else mode
        #: The new rows' hashes, if they are few enough to keep; and once they have been needed.
        self._kept_hashes = self._hashes = hashes
        self._target, self._ledger, self._env = target, ledger, env
        self._holdings = Holdings(target, self._recall, env.cancellation)
        self._activity = reads.activity(env)
        self._choice = mode.rerun_choice(env.configuration)

    def settle(self) -> Settlement:
        if any(entry.attempt > self._new.attempt for entry in self._ledger.related(Kinship.OWN)):
            return self._superseded()
        settlement = self._append() if self._mode.name in _ADDING else self._overwrite()
        for entry in self._ledger.related(Kinship.OWN):
            is_void = entry.rows == 0 or entry.era < self._ledger.era
            if entry.attempt == self._new.attempt or (entry.taken and entry.id != self._retakes):
                continue
            if is_void:
                self._ledger.drop(entry)
            elif entry.taken:  # its inputs are now this write's
                self._ledger.put(replace(entry, taken=None))
        self._ledger.save()
        return settlement

    def sweep(self) -> Settlement:
        """The attempt has ended well, so what it did not bring again is no longer the run's."""
        if any(entry.attempt > self._new.attempt for entry in self._ledger.related(Kinship.OWN)):
            return Settlement(adds=False)
        removals = self._without_leftovers(self._appended(Kinship.OWN))
        if removals:
            self._ledger.save()
        return Settlement(False, removals, "it removed batches that it did not bring again" * bool(removals))

    def _superseded(self) -> Settlement:
        """A newer attempt wins. With the same rows there is nothing to fail for."""
        is_append = self._mode.name in _ADDING and not self._new.taken
        if is_append and any(map(self._is_same, self._appended(Kinship.OWN))):
            return Settlement(adds=False, note="a newer attempt has already brought these rows")
        raise refusals.superseded(self._target.name)

    # Appends

    def _appended(self, *kinds: Kinship) -> list[Entry]:
        """The earlier writes of these kin whose rows are still to be settled."""
        return [
            entry
            for entry in self._ledger.related(*kinds)
            if entry.mode in _ADDING
            and entry.rows != 0
            and entry.era == self._ledger.era
            and (entry.attempt != self._new.attempt or self._ledger.kinship(entry) is not Kinship.OWN)
            and entry.id not in self._activity.matched
            and self._shares_inputs(entry)
        ]

    def _shares_inputs(self, entry: Entry) -> bool:
        """`only_new` gives each input to one write, so no other can have brought its rows."""
        if entry.taken:
            return entry.id == self._retakes
        return not self._new.taken or self._ledger.kinship(entry) is Kinship.OWN

    def _append(self) -> Settlement:
        if self._target.is_empty():
            self._ledger.note_empty()
        if self._new.rows and self._choice != "keep":
            for entry in self._appended(*Kinship):
                self._complete(entry)
        earlier, dropped = self._appended(Kinship.OWN, Kinship.SHARED_KEY), self._appended(Kinship.DROPPED)
        if self._choice == "keep":
            for entry in (*earlier, *dropped) if self._new.rows else ():
                self._ledger.put(replace(entry, is_kept=True))
            return self._added({}, [])
        if self._choice == "replace":
            return self._replace([*earlier, *dropped, *filter(self._takes_place_of, self._others())])
        dropped = [entry for entry in dropped if not (entry.depends_on_output or entry.is_kept)]
        if not self._new.rows:
            return self._append_nothing(earlier, dropped)
        candidates = [*earlier, *self._appended(Kinship.SAME_DAY, Kinship.RENAMED)]
        same = next(filter(self._is_same, candidates), None)
        if same is not None and not self._is_better_replaced(same):
            return self._leave(same, earlier, dropped)
        try:
            self._refuse_other_runs()
            return self._replace_safely([*filter(self._is_due, earlier), *dropped])
        except Unsettled:
            if (near := next(filter(self._is_near, candidates), None)) is None:
                raise
        return self._leave(near, earlier, dropped)

    def _append_nothing(self, earlier: list[Entry], dropped: list[Entry]) -> Settlement:
        """A watermark finds nothing new, and an inbox is empty, because the earlier rows are there."""
        due = [e for e in earlier if e.rows or e.files]
        due = [e for e in due if self._mode.allow_empty or e.number <= self._new.number]
        due = [e for e in due if not (e.depends_on_output or self._new.depends_on_output or e.is_kept)]
        if due and not self._mode.allow_empty:
            raise self._refusal(
                due,
                "and this attempt brings none.",
                "removes those rows, as allow_empty=True does",
                "keeps them",
            )
        return self._replace_safely([*due, *dropped])

    def _others(self) -> list[Entry]:
        """Other runs that may be this one, unless an earlier choice has put its rows beside theirs."""
        if any(e.mode in _ADDING and e.rows != 0 for e in self._ledger.related(Kinship.OWN)):
            return []
        return self._appended(Kinship.SAME_DAY, Kinship.RENAMED)

    def _takes_place_of(self, entry: Entry) -> bool:
        context = self._ledger.context
        assert entry.task is not None and context is not None
        return entry.task.map_index == context.run.map_index or kinship.is_dropped(entry.task, context)

    def _refuse_other_runs(self) -> None:
        for entry in self._others():
            if self._ledger.kinship(entry) is Kinship.SAME_DAY:
                advice = 'On the task, run_key="{{ ds }}" always replaces, and ' + f"{_OWN_KEY} always adds."
                raise self._refusal([entry], "for the same day, and these rows differ.", advice=advice)
            raise self._refusal([entry], "and may be this one under a former name. These rows differ.")
        if not self._ledger.related(Kinship.OWN):
            for entry in filter(self._is_same, self._appended(Kinship.LOOKALIKE)):
                why = "and these are the very same, so it may be this one under a former name."
                advice = f"If it is, mark this task as successful. If not, {_OWN_KEY} says so for good."
                raise self._refusal([entry], why, "adds these beside them too", advice=advice)

    def _is_due(self, entry: Entry) -> bool:
        """A later write that may find its input used up waits for its own turn."""
        return entry.number <= self._new.number or not (entry.depends_on_output or entry.inputs)

    def _is_better_replaced(self, same: Entry) -> bool:
        if self._ledger.kinship(same) is not Kinship.OWN:
            return False
        if same.is_overwritten:
            return not self._holdings.of([same], to_remove=False)[0].is_whole
        own = self._target.own_pieces(same.id)
        return len(own) == same.files and self._target.would_differ(own) and not self._doubt(same)

    def _leave(self, same: Entry, earlier: list[Entry], dropped: list[Entry]) -> Settlement:
        """The rows are there, but for any that somebody has since erased or changed."""
        if not self._holdings.has_any(same):
            why = "and these are the same, but the target holds none of them as they were."
            raise self._refusal([same], why, "adds them again", "does so too")
        settlement = Settlement(adds=False, note="these rows are already there, so none was added")
        going = self._checked(dropped)
        rest = [entry for entry in earlier if entry.id != same.id]
        if self._ledger.kinship(same) is Kinship.OWN:
            new = self._new
            self._ledger.put(
                replace(same, run=new.run, attempt=new.attempt, number=new.number, task=new.task)
            )
        else:
            settlement.matched = same.id
            self._ledger.put(replace(self._new, rows=0, digest=None))
        if any(entry.is_kept for entry in earlier):
            rest = []
        if rest and self._env.attempt.at_success is None and not going:
            settlement.removals = self._without_leftovers(rest)
        else:
            settlement.removals, settlement.has_leftovers = removals_of(going), bool(rest)
        return settlement

    def _without_leftovers(self, entries: Sequence[Entry]) -> Removals:
        """Removes those that plainly can be. The others stay for a later write to bring again."""
        plain = [entry for entry in entries if not self._doubt(entry)]
        whole = [(entry, h) for entry, h in zip(plain, self._holdings.of(plain)) if h.is_whole]
        for entry, _ in whole:
            self._ledger.drop(entry)
        return removals_of(holding for _, holding in whole)

    def _replace(self, entries: list[Entry]) -> Settlement:
        holdings = self._holdings.of(entries)
        for entry, holding in zip(entries, holdings):
            if not holding.is_known and any(self._target.mixed_pieces([], None, False)):
                raise self._unknown(entry)
            self._ledger.drop(entry)
        return self._added(removals_of(holdings), entries)

    def _replace_safely(self, entries: list[Entry]) -> Settlement:
        return self._added(removals_of(self._checked(entries)), entries)

    def _checked(self, entries: list[Entry]) -> list[Holding]:
        """Where these writes' rows are, once it is sure that they are all there and may go."""
        for entry in entries:
            if refusal := self._doubt(entry):
                raise refusal
        holdings = self._holdings.of(entries)
        for entry, holding in zip(entries, holdings):
            if not (holding.has_any or holding.own or any(self._target.mixed_pieces([], None, False))):
                continue  # they were deleted, as no file is left that could hold them in any form
            if not holding.is_known:
                raise self._unknown(entry)
            if not (holding.is_whole or entry.is_overwritten):
                assert holding.search is not None
                missing = holding.search.missing
                why = f"of which {missing:,} have since been changed or deleted. These rows differ."
                replacing = "removes those that are left and adds all of these, the erased ones too"
                raise self._refusal([entry], why, replacing)
        for entry in entries:
            self._ledger.drop(entry)
        return holdings

    def _doubt(self, entry: Entry) -> Unsettled | None:
        """Why the new rows may be meant to join this write's, rather than take their place."""
        if entry.is_kept:
            return self._refusal([entry], "which a later attempt chose to keep. These rows differ.")
        if entry.depends_on_output or self._new.depends_on_output:
            why = "and these rows differ. The task reads what it writes, so they may be only what is new."
            return self._refusal([entry], why)
        if self._ledger.kinship(entry) is Kinship.SHARED_KEY and not self._brings_again(entry):
            advice = "Give each run a run_key of its own, or none."
            return self._refusal([entry], "under the same run key, for another time.", advice=advice)
        is_emptying = self._mode.allow_empty and not self._new.rows
        if not (self._activity.inputs.issuperset(entry.inputs) or is_emptying or self._brings_again(entry)):
            return self._refusal([entry], "from files that this attempt no longer finds. These rows differ.")
        return None

    def _added(self, removals: Removals, replaced: Sequence[Entry]) -> Settlement:
        self._ledger.put(replace(self._new, era=self._ledger.era), self._kept_hashes)
        rows = counted(sum(entry.rows or 0 for entry in replaced) or None)
        return Settlement(
            True, removals, f"it replaced {rows} that an earlier attempt wrote" * bool(removals)
        )

    # Overwrites and upserts

    def _overwrite(self) -> Settlement:
        before = [e for e in self._ledger.related(Kinship.OWN) if e.mode not in _ADDING]
        if self._mode.name != "upsert" and not self._new.depends_on_output:
            self._note_overwritten(before)
        if self._mode.name != "overwrite_partitions":
            for entry in before:
                if entry.rows == 0 and not entry.taken:
                    self._ledger.drop(entry)
            self._ledger.put(replace(self._new, rows=0, files=0))
            return Settlement()
        removals: Removals = {}
        for entry in before:
            if entry.attempt != self._new.attempt and entry.number == self._new.number and entry.partitions:
                removals = self._left_behind(entry)
                self._ledger.drop(entry)
        self._ledger.put(replace(self._new, era=self._ledger.era), self._kept_hashes)
        note = "it removed rows that an earlier attempt wrote to other partitions"
        return Settlement(True, removals, note * bool(removals))

    def _note_overwritten(self, before: Sequence[Entry]) -> None:
        """A run that overwrites and then appends does both again, be it in one task or in two."""
        task, since = self._new.task, min((entry.attempt for entry in before), default=None)
        for entry in self._ledger:
            is_downstream = (
                task is not None
                and entry.task is not None
                and (entry.task.dag, entry.task.run_id) == (task.dag, task.run_id)
                and since is not None
                and entry.attempt > since
            )
            if not (is_downstream or self._ledger.kinship(entry) is Kinship.OWN):
                continue
            if entry.partitions and self._mode.replaces_everything:
                self._ledger.put(replace(entry, partitions=()))
            elif entry.mode in _ADDING:
                if self._mode.replaces_everything:
                    self._ledger.drop(entry)
                    self._ledger.put(replace(entry, rows=0, digest=None, hashes=None))
                else:
                    self._ledger.put(replace(entry, is_overwritten=True))

    def _left_behind(self, entry: Entry) -> Removals:
        """Its rows in partitions that get none now, as when a correction moved them to another."""
        owners = self._target.state.get(OWNERS) or {}
        stale = {name for name in entry.partitions if owners.get(name) == entry.id} - {*self._new.partitions}
        if not stale or self._choice == "keep" or (self._choice == "auto" and self._doubt(entry)):
            return {}
        [holding] = self._holdings.of([entry], stale)
        if not holding.is_known:
            others = self._target.mixed_pieces(entry.columns, stale, False)
            if any(piece not in holding.own for piece in others):
                raise self._unknown(entry)
        holding.own = [piece for piece in holding.own if piece.partition in stale]
        return removals_of([holding])

    # Comparing rows

    def _new_hashes(self) -> np.ndarray:
        if self._hashes is None:
            self._hashes = hashes_in(self._target.staged_pieces(), self._new.columns)
        return self._hashes

    def _recall(self, entry: Entry) -> np.ndarray | None:
        hashes = self._ledger.hashes_of(entry)
        return self._new_hashes() if hashes is None and self._is_same(entry) else hashes

    def _complete(self, entry: Entry) -> None:
        """Gives an exact digest to a write that may have these very rows: a large one, or of version 1."""
        new, own = self._new.digest, self._target.own_pieces
        assert new is not None
        if entry.digest is None:
            if len(pieces := own(entry.id)) == entry.files and self._target.would_differ(pieces):
                return
            entry = replace(entry, columns=self._new.columns)
        elif not entry.digest.may_be_same(new) or None not in (entry.digest.exact, new.exact):
            return
        if new.exact is None:
            tally = tally_of(self._target.staged_pieces(), self._new.columns, Tally())
            self._new, self._hashes = replace(self._new, digest=tally.digest), tally.hashes
        if entry.digest is None or entry.digest.exact is None:
            if (found := self._holdings.tally_of(entry)) is not None:
                self._ledger.put(replace(entry, rows=found.digest.rows, digest=found.digest))
            elif not any(map(self._is_same, self._appended(*Kinship))):  # the rows are one write's only
                self._complete_by_value(entry)

    def _complete_by_value(self, entry: Entry) -> None:
        """Its files are gone, so the new rows are looked for in what is left."""
        as_new = replace(entry, rows=self._new.rows, digest=self._new.digest)
        [holding] = self._holdings.of([replace(as_new, files=None)], to_remove=False)
        assert holding.search is not None
        is_same = holding.is_whole and entry.rows in (None, self._new.rows)
        if not is_same and entry.digest is not None:
            # With equal outlines, a new row that is not there was erased, unless its like is there instead.
            is_same = (
                self._holdings.count_outlines(entry, self._target.staged_pieces()) == holding.search.found
            )
        if is_same:
            self._ledger.put(as_new, self._kept_hashes)
        elif not holding.has_any and entry.rows is None and not entry.files:
            self._ledger.put(replace(entry, rows=0))

    def _is_same(self, entry: Entry) -> bool:
        ours, theirs = self._new.digest, entry.digest
        return bool(ours and theirs and {*entry.columns} == {*self._new.columns} and theirs.is_same(ours))

    def _is_near(self, entry: Entry) -> bool:
        ours, theirs = self._new.digest, entry.digest
        return bool(ours and theirs and {*entry.columns} == {*self._new.columns} and theirs.is_near(ours))

    def _brings_again(self, entry: Entry) -> bool:
        """Whether every row of that write is among the new ones."""
        if self._is_same(entry):
            return True
        earlier = self._holdings.hashes_of(entry) if self._new.rows else None
        if earlier is None:
            return False
        search = Search(earlier)
        is_alike = {*entry.columns} == {*self._new.columns}
        search.take(
            self._new_hashes() if is_alike else hashes_in(self._target.staged_pieces(), entry.columns)
        )
        return not search.missing

    # Refusals

    def _unknown(self, entry: Entry) -> Unsettled:
        why = "which can no longer be told from other rows. These rows differ."
        advice = 'To replace them, delete them and choose "keep", or use mode="overwrite" with `where`.'
        return self._refusal([entry], why, _CANNOT, advice=advice)

    def _refusal(
        self,
        entries: Sequence[Entry],
        why: str,
        replacing: str = "removes those rows and adds these",
        keeping: str = "adds these beside them",
        advice: str = "",
    ) -> Unsettled:
        task, ours = entries[0].task, self._new.task
        who = "An earlier attempt of this run"
        if task is not None and ours is not None and self._ledger.kinship(entries[0]) is not Kinship.OWN:
            where = f' in the deployment "{task.deployment}"' * (task.deployment != ours.deployment)
            who = f"The run {task.run_id} of {task.dag}.{task.task}{where}"
        rows = counted(sum(entry.rows or 0 for entry in entries) or None)
        found = f"{who} wrote {rows} to {self._target.name}, {why}"
        return refusals.unsettled(self._env, found, replacing, keeping, advice)
