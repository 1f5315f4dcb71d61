"""Draws a plan and a history, and compares the refreshed target with a rebuild after every step.

The rebuild runs over the rows that the history wrote, held in memory, so it shares no scan with the refresh.

python -m tests.refresh.campaign --histories 2000 [--first 0] [--steps 5] [--platform spark]
"""

import argparse
import contextlib
import math
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pyarrow as pa

from tests.refresh.places import SALES, SHOPS, Folder, day, place, sale, same_rows
from tests.refresh.plans import MARTS, STEPS
from tests.support.spark import shared_session
from wayang_airflow import Configuration, PlanBuilder, WayangContext, col
from wayang_airflow.storage.write.contract import TargetWrite

#: How often each is drawn.
_EVENTS = {
    "new_day": 8,
    "late_rows": 4,
    "delete": 3,
    "update": 2,
    "upsert": 2,
    "change_shops": 4,
    "compact": 1,
    "expire": 0.4,
    "add_column": 0.4,
    "edit_plan": 0.5,
    "write_target": 0.5,
    "nothing": 1,
}
_KINDS = ["delta", "delta", "folder", "folder", "iceberg"]
#: For the jobs that are not under test.
_PLAIN = {"wayang.core.platforms": "local", "wayang.core.history.enabled": False}


class Killed(BaseException):
    pass


class History:
    def __init__(self, seed, root, properties):
        self.random, self._properties = random.Random(seed), {"wayang.core.platforms": "local", **properties}
        draw = self.random
        # Seeds go through the marts in turn, so that a short campaign meets them all.
        self.mart = list(MARTS)[seed % len(MARTS)]
        self.steps, self.literal = draw.sample(list(STEPS), draw.choice([0, 1, 1, 2])), 0
        kinds = [draw.choice(_KINDS), "delta", draw.choice(_KINDS)]
        if kinds[0] == kinds[2] == "iceberg":  # they would share a connection
            kinds[2] = "delta"
        self.sales, self.shops, self.target = (place(k, root / str(n)) for n, k in enumerate(kinds))
        self.requires, self.is_partitioned = draw.random() < 0.85, draw.random() < 0.4
        self.has_run_keys = draw.random() < 0.5
        self.log = [f"seed {seed}: {self.steps}, {self.mart}, {kinds}"]
        self._rows, self._days, self._ids, self._schema = [], 0, 0, SALES
        self._shops, self._rebuilt = SHOPS.empty_table(), (None, None)

    def run(self, steps=7):
        """How each step was refreshed."""
        self.change_shops()
        self.new_day()
        self.new_day(days=2)
        methods = [self.refresh_and_compare()]
        for _ in range(steps):
            for event in self.random.choices(
                list(_EVENTS), list(_EVENTS.values()), k=self.random.randint(1, 2)
            ):
                self.log.append(event)
                getattr(self, event)()
            methods.append(self.refresh_and_compare())
        if self.random.random() < 0.15:
            self.compare_with_an_overwrite()
        for each in (self.sales, self.target):
            getattr(each, "close", bool)()
        return methods[1:]

    @contextlib.contextmanager
    def plan(self, **properties):
        connections = {**self.sales.connections, **self.target.connections}
        with WayangContext(Configuration(properties or _PLAIN), connections) as context:
            yield PlanBuilder(context)

    def mart_of(self, sales, shops):
        for step in self.steps:
            sales = STEPS[step](sales, self.literal)
        return MARTS[self.mart](sales, shops)

    def write_mart(self, plan, **options):
        if self.is_partitioned and self.mart in ("copy", "daily totals", "medians", "sql top of the day"):
            options["partition_by"] = "day"
        mart = self.mart_of(self.sales.read(plan), self.shops.read(plan))
        self.target.write(mart, allow_empty=True, **options)

    def refresh(self):
        key = {"wayang.core.run-key": f"run {self._days}"} if self.has_run_keys else {}
        with self.plan(**self._properties, **key) as plan:
            self.write_mart(plan, mode="refresh", require_incremental=self.requires)
            return plan.explanations[-1].to_dict()["sinks"][0]

    def refresh_and_compare(self):
        upset = self.random.random()
        if upset < 0.06:
            self.log.append("kill")
            with mock.patch.object(TargetWrite, "commit", side_effect=Killed), contextlib.suppress(Killed):
                self.refresh()
        with self._racing() if upset > 0.94 else contextlib.nullcontext():
            sink = self.refresh()
        method = sink.get("refresh_method") or sink["refresh"]
        self.log.append(f"-> {method} {sink.get('refresh_reason') or ''}")
        assert same_rows(self.target.held(), self.rebuilt()), "\n".join(self.log)
        return method

    def rebuilt(self):
        inputs = pa.Table.from_pylist(self._rows, self._schema), self._shops, self.literal
        if inputs != self._rebuilt[0]:
            with self.plan() as plan:
                self._rebuilt = inputs, self.mart_of(*map(plan.load_collection, inputs[:2])).to_arrow()
        return self._rebuilt[1]

    def compare_with_an_overwrite(self):
        """As they are stored, with their types."""
        refreshed = self.target.held()
        with self.plan() as plan:
            self.write_mart(plan, mode="overwrite")
        overwritten = self.target.held()
        assert same_rows(refreshed, overwritten), "\n".join(self.log)
        assert not refreshed or refreshed.schema == overwritten.schema, "\n".join(self.log)

    def _racing(self):
        """Another run refreshes just before this one would commit."""
        commit, raced = TargetWrite.commit, []

        def late_commit(write):
            if not raced:
                raced.append(self.log.append("race"))
                self.has_run_keys = False
                self.refresh()
            return commit(write)

        return mock.patch.object(TargetWrite, "commit", late_commit)

    # Events

    def nothing(self):
        pass

    def new_day(self, days=1):
        numbers, self._days = range(self._days, self._days + days), self._days + days
        self._append([self._sale(number) for number in numbers for _ in range(self.random.randint(2, 6))])

    def late_rows(self):
        self._append([self._sale(self.random.randrange(self._days)) for _ in range(2)])

    def delete(self):
        self._rewrite_a_day(lambda rows: self.random.sample(rows, self.random.randrange(len(rows))))

    def update(self):
        changed = {"units": self.random.randint(1, 9), "shop": self.random.randint(1, 4)}
        self._rewrite_a_day(lambda rows: [{**rows[0], **changed}, *rows[1:]])

    def upsert(self):
        if isinstance(self.sales, Folder):
            return self.update()
        changed = {**self.random.choice(self._rows), "units": self.random.randint(1, 9), "city": "Bergen"}
        rows = [changed, self._sale(self._days - 1)]
        self._rows = [row for row in self._rows if row["id"] != changed["id"]] + rows
        self._write(rows, mode="upsert", keys=["id"])

    def change_shops(self):
        draw = self.random
        shops = [
            (shop, draw.choice(["north", "south", None]), draw.randint(1, 2)) for shop in (1, 2, 3, 5, None)
        ]
        rows = pa.Table.from_pylist([dict(zip(SHOPS.names, s)) for s in draw.sample(shops, 3)], SHOPS)
        mode = draw.choice(["overwrite", "overwrite", "append"])
        self._shops = pa.concat_tables([self._shops, rows]) if mode == "append" else rows
        with self.plan() as plan:
            self.shops.write(plan.load_collection(rows), mode=mode)

    def compact(self):
        for table in (self.sales, self.target):
            if hasattr(table, "commit") and table.exists():
                table.load().optimize.compact()
            elif table is self.sales and not isinstance(table, Folder):
                table.compact()

    def expire(self):
        if not isinstance(self.sales, Folder):
            self.sales.forget_history()

    def add_column(self):
        if "note" not in self._schema.names and self.mart.startswith(("sql", "daily", "medians")):
            self._schema = self._schema.append(pa.field("note", pa.string()))
            self.late_rows()

    def edit_plan(self):
        self.literal += 1

    def write_target(self):
        if isinstance(self.target, Folder):
            self.target.copy_a_file()
        elif self.target.exists():
            self.target.append_elsewhere(self.target.arrow().slice(0, 1))

    def _sale(self, number):
        draw, self._ids = self.random, self._ids + 1
        shop, city = draw.choice([1, 2, 3, 4, None]), draw.choice(["Oslo", "Rome", "it's", None])
        return sale(
            self._ids, number, shop, city, draw.randint(1, 9), draw.choice([None, 0.1, draw.random()])
        )

    def _append(self, rows):
        self._rows += rows
        self._write(rows, mode="append")

    def _rewrite_a_day(self, change):
        chosen = self.random.choice(self._rows)["day"]
        rows = change([row for row in self._rows if row["day"] == chosen])
        is_folder = isinstance(self.sales, Folder)
        if rows or (not is_folder and chosen != day(0)):
            self._rows = [row for row in self._rows if row["day"] != chosen] + rows
            where = {"mode": "overwrite", "where": col("day") == chosen}
            self._write(rows, **({"mode": "overwrite_partitions"} if is_folder else where))

    def _write(self, rows, **options):
        options |= {"partition_by": "day"} if isinstance(self.sales, Folder) else {"add_columns": True}
        with self.plan() as plan:
            self.sales.write(plan.load_collection(pa.Table.from_pylist(rows, self._schema)), **options)


class Tally:
    def __init__(self):
        self.histories, self.methods, self.failed = 0, Counter(), []

    def run(self, seed, history, steps):
        try:
            self.methods.update(history.run(steps))
        except Exception as error:
            self.failed.append(seed)
            print(*history.log, f"{type(error).__name__}: {str(error)[:400]}", sep="\n  ", flush=True)
        self.histories += 1

    def show(self):
        steps = self.methods.total()
        shares = ", ".join(f"{name} {n:,} ({n / steps:.1%})" for name, n in self.methods.most_common())
        print(
            f"{self.histories:,} histories, failed seeds {self.failed}; {steps:,} steps: {shares}", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--steps", type=int, default=5, help="refreshes of each history, after its first")
    parser.add_argument("--platform", default="local")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no history after so long")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    properties, tally = {"wayang.core.platforms": options.platform}, Tally()
    end = time.monotonic() + options.minutes * 60
    with contextlib.ExitStack() as stack:
        stack.callback(tally.show)
        if options.platform == "spark":
            properties["spark.master"] = stack.enter_context(shared_session()).sparkContext.master
        for seed in range(options.first, options.first + options.histories):
            if time.monotonic() > end:
                break
            with tempfile.TemporaryDirectory() as root:
                os.environ["WAYANG_HOME"] = root
                tally.run(seed, History(seed, Path(root), properties), options.steps)
            if tally.histories % 25 == 0:
                tally.show()
    raise SystemExit(bool(tally.failed))


if __name__ == "__main__":
    main()
