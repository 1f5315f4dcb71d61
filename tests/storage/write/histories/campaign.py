"""Plays seeded histories of use on real targets, and compares each step with the model.

python -m tests.storage.write.histories.campaign --histories 2000 --spark-share 0.1
"""

import argparse
import contextlib
import functools
import logging
import os
import re
import sys
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from tests.storage.write.histories import model, steps
from tests.storage.write.targets import KINDS, LAKE_TABLES
from tests.support import databases, postgres, spark
from wayang_airflow import Configuration, PlanBuilder, WayangContext, WayangError, col
from wayang_airflow.storage.write.contract import TargetWrite

SCHEMA = pa.schema({"id": pa.int64(), "day": pa.string(), "value": pa.int64()})


class Disagreement(Exception):
    pass


def _table(rows):
    return pa.Table.from_pylist([row._asdict() for row in rows], SCHEMA)


class Player:
    """`outcomes` counts each write under its situation and, if it was refused, the reason."""

    def __init__(self, history, target, inbox, properties, outcomes):
        self._inbox, self._delivered = inbox, {}
        self._history, self._target, self._properties, self._outcomes = history, target, properties, outcomes
        self._state, self._versions = model.State(), []
        self._partition_by = "day" if history.is_partitioned else None
        #: The writes that a rollback has undone, wholly or in part, and of which the target may yet know.
        self._undone = set()
        self._has_lost_files = False

    def play(self):
        for step in self._history.steps:
            if isinstance(step, steps.Deliver | steps.Archive):
                self._change_inbox(step)
            elif isinstance(step, steps.Attempt | steps.RollBack) or self._state.held:  # the others need rows
                self._take(step)
            self._note_version()
        if self._target.exists():
            with self._plan() as plan:
                found = sorted((r.id, r.day, r.value) for r in self._target.read(plan).collect())
            self._agree([self._state], "our own reader", found)

    def _change_inbox(self, step):
        (path := self._inbox / f"{step.name}.parquet").unlink(missing_ok=True)
        self._delivered.pop(step.name, None)
        if isinstance(step, steps.Deliver):
            self._inbox.mkdir(exist_ok=True)
            pq.write_table(_table(step.rows), path)
            self._delivered[step.name] = step.rows

    def _take(self, step):
        target, state = self._target, self._state
        match step:
            case steps.Attempt():
                if "on_rerun" in self._attempt(step, "auto") and step.choice and step.batches == 1:
                    self._attempt(step, step.choice)
                return
            case steps.Rebuild(reads_target, more):
                self._rebuild(reads_target, more)
                if more:
                    rows = [row._replace(value=row.value + more) for row in state.rows]
                    state = state.without(lambda row, owner: True).adding(rows, "a rebuild")
            case steps.OtherAppend(rows):
                target.append_elsewhere(_table(rows))
                state = state.adding(rows, "another tool")
            case steps.OtherDelete(ids):
                target.delete_elsewhere("id", ids)
                erased = state.erased | {row.id for row in state.rows if row.id in ids}
                state = replace(state.without(lambda row, owner: row.id in ids), erased=erased)
            case steps.Compact():
                target.compact()
            case steps.Vacuum():
                target.vacuum()
                self._versions.clear()
            case steps.Maintain():
                self._maintain(step)
            case steps.RollBack(count) if count < len(self._versions):
                version, state = self._versions[-1 - count]
                target.roll_back(version)
                self._undone |= {w for w, rows in self._state.brought.items() if state.brought.get(w) != rows}
        is_lake = target.kind in LAKE_TABLES
        self._has_lost_files |= (
            isinstance(step, steps.Vacuum) if is_lake else not isinstance(step, steps.OtherAppend)
        )
        self._agree([state], type(step).__name__)

    def _maintain(self, step):
        with self._plan() as plan:
            table = self._target.handle(plan)
            if step.compacts:
                table.compact()
            if step.keep_last:
                table.expire(timedelta(), step.keep_last)
            table.remove_orphans(timedelta())
            kept = {commit.get("version", commit.get("snapshot_id")) for commit in table.history()}
        if step.keep_last:
            self._versions = [each for each in self._versions if each[0] in kept]

    def _note_version(self):
        if self._target.kind in LAKE_TABLES and self._state.held:
            version = self._target.version()
            if not self._versions or self._versions[-1][0] != version:
                self._versions.append((version, self._state))

    def _attempt(self, attempt, on_rerun):
        """Gives the message of its refusal, if any."""
        with self._plan(attempt.run, on_rerun) as plan:
            for batch in range(attempt.batches):
                own = replace(attempt, rows=attempt.rows[batch :: attempt.batches])
                if batch == attempt.fails_after:
                    with contextlib.suppress(WayangError):
                        self._write(self._rows(plan, own).union(_failing(plan)), own)
                    self._agree([self._state], "a failed job")
                    break
                if refusal := self._checked_write(plan, own, (attempt.run, batch), on_rerun):
                    return refusal
        return ""

    def _checked_write(self, plan, attempt, write, on_rerun):
        error = None
        try:
            with self._overtaking(attempt.overtaken_by):
                self._write(self._rows(plan, attempt), attempt)
        except WayangError as refusal:
            error = refusal
        state = self._state
        verdict = model.verdict(state, write, attempt, self._delivered, on_rerun)
        if error:
            self._outcomes[verdict.situation, self._reason(error)] += 1
            if not self._may_refuse(verdict, write):
                raise Disagreement(f"{verdict.situation}: refused. {error}") from error
            self._agree([state], f"{verdict.situation}, refused")
            return str(error)
        self._outcomes[verdict.situation, None] += 1
        self._agree(verdict.right, verdict.situation)
        return ""

    @contextlib.contextmanager
    def _overtaking(self, attempt):
        pending, prepare, faults = [attempt] if attempt else [], TargetWrite.prepare, []

        def overtaken(*arguments):
            try:
                if pending:
                    self._take(pending.pop())
            except Disagreement as fault:  # the job would wrap it
                faults.append(fault)
            return prepare(*arguments)

        with mock.patch.object(TargetWrite, "prepare", overtaken):
            yield
        if faults:
            raise faults[0]

    def _may_refuse(self, verdict, write):
        if write in self._undone:
            return verdict.situation != "same rows, all held"
        # Corrected rows are refused only when the earlier ones can no longer be known.
        is_known = verdict.situation == "other rows, earlier ones held" and not self._has_lost_files
        return verdict.may_refuse and not is_known

    def _reason(self, error):
        text = str(error).replace(self._target.target, "T") if len(self._target.target) > 1 else str(error)
        return re.sub(r"\d+", "N", re.sub(r"\bt\b| \(.*?\)", lambda m: "T" * (m[0] == "t"), text)).partition(
            ". "
        )[0]

    def _rows(self, plan, attempt):
        if attempt.job == "only_new":
            return plan.read_parquet(self._inbox, only_new=True, missing_ok=True)
        source = plan.load_collection(_table(attempt.rows))
        if attempt.job not in steps.INCREMENTAL or not self._target.exists():
            return source
        held = self._target.read(plan)
        if attempt.job == "anti-join":
            return source.join_records(held.select("id"), on="id", how="anti")
        if attempt.job == "watermark":
            query = "select * from source where id > (select coalesce(max(id), 0) from held)"
            return plan.sql(query, source=source, held=held)
        return source.filter(col("id") > max((row.id for row in held.select("id").collect()), default=0))

    def _write(self, rows, attempt):
        options = {
            "where": {"mode": "overwrite", "where": col("day") == attempt.day},
            "replace_file": {"mode": "overwrite"},
            "upsert": {"mode": "upsert", "keys": "id"},
        }.get(attempt.job, {"mode": attempt.job if attempt.job in self._target.modes else "append"})
        self._target.write(rows, partition_by=self._partition_by, **options)

    def _rebuild(self, reads_target, more):
        with self._plan(os.urandom(4).hex()) as plan:
            rows = self._target.read(plan) if reads_target else plan.load_collection(_table(self._state.rows))
            rows = rows.with_columns(value=col("value") + more)
            self._target.write(rows, mode="overwrite", partition_by=self._partition_by)

    @contextlib.contextmanager
    def _plan(self, run=None, on_rerun="auto"):
        settings = {"wayang.core.platforms": self._history.platform, **self._properties}
        settings |= {"wayang.core.run-key": run} if run else {}
        settings |= {"wayang.core.on-rerun": on_rerun} if on_rerun != "auto" else {}
        with WayangContext(Configuration(settings), self._target.connections) as context:
            yield PlanBuilder(context)

    def _agree(self, right, situation, found=None):
        found = sorted(self._target.rows(*SCHEMA.names)) if found is None else found
        agreeing = [state for state in right if state.rows == found]
        if not agreeing:
            allowed = " or ".join(str([tuple(row) for row in state.rows]) for state in right) or "a refusal"
            raise Disagreement(f"{situation}: the target holds {found}, but right is {allowed}")
        self._state = agreeing[0]


def _failing(plan):
    """Fails after the rows before it have been staged."""
    return plan.load_collection(_table([steps.Row(0, "a", 0)])).with_columns(value=1 // col("value"))


class Campaign:
    """`postgres_server` and `spark_properties` are functions, so that each starts when it is first needed."""

    def __init__(self, postgres_server, spark_properties):
        self._postgres_server, self._spark_properties = postgres_server, spark_properties
        self.outcomes = Counter()

    def fault(self, history):
        """None if all is right; otherwise the shortest part of the history that goes wrong, and how."""
        if (fault := self._play(history, self.outcomes)) is None:
            return None
        for place in reversed(range(len(history.steps))):
            if simpler := self._play(history.without(place), Counter()):
                history, fault = history.without(place), simpler
        return f"{fault}\n{history}"

    def _play(self, history, outcomes):
        properties = self._spark_properties() if history.platform == "spark" else {}
        with tempfile.TemporaryDirectory() as folder, self._target(history.kind, Path(folder)) as target:
            try:
                Player(history, target, Path(folder, "inbox"), properties, outcomes).play()
            except (Disagreement, WayangError) as error:
                return str(error)
        return None

    def _target(self, kind, folder):
        if kind == "postgres":
            self._postgres_server().execute("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
            return contextlib.closing(KINDS[kind](self._postgres_server()))
        return contextlib.closing(
            KINDS[kind](databases.SqliteDatabase(folder / "db") if kind == "sqlite" else folder)
        )


def _report(outcomes):
    refused = sum(count for (_, reason), count in outcomes.items() if reason)
    print(f"{outcomes.total():,} writes, of which {refused:,} were refused.")
    for situation in sorted({situation for situation, _ in outcomes}):
        reasons = Counter({reason: count for (s, reason), count in outcomes.items() if s == situation})
        print(f"{situation}: {reasons.pop(None, 0):,} done, {reasons.total():,} refused")
        for reason, count in reasons.most_common():
            print(f"  {count:6,}  {reason}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--spark-share", type=float, default=0.1)
    parser.add_argument("--targets", nargs="+", choices=KINDS, default=[*KINDS])
    parser.add_argument("--most-faults", type=int, default=5)
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after so long")
    options = parser.parse_args()
    logging.getLogger("wayang_airflow").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Delete operation did not match")
    played, faults, end = Counter(), 0, time.monotonic() + 60 * options.minutes
    with contextlib.ExitStack() as stack:
        os.environ["WAYANG_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        session = functools.cache(lambda: stack.enter_context(spark.shared_session()))
        campaign = Campaign(
            functools.cache(lambda: stack.enter_context(postgres.running_postgres())),
            lambda: {"spark.master": session().sparkContext.master},
        )
        while played.total() < options.histories and faults < options.most_faults and time.monotonic() < end:
            turn, place = divmod(played.total(), len(options.targets))
            on_spark = int((turn + 1) * options.spark_share) > int(turn * options.spark_share)
            platform = "spark" if on_spark else "local"
            played[platform] += 1
            if fault := campaign.fault(
                steps.draw(options.seed + turn, KINDS[options.targets[place]], platform)
            ):
                faults += 1
                print(f"Seed {options.seed + turn}, {fault}\n", flush=True)
    print(f"{played.total():,} histories, {played['spark']:,} of them on Spark. {faults} went wrong.")
    _report(campaign.outcomes)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
