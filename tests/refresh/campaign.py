"""Draws a plan and a history, and compares the refreshed target with a rebuild after every step.

python -m tests.refresh.campaign --histories 2000 [--first 0] [--platform spark]
"""

import argparse
import contextlib
import math
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pyarrow as pa

from tests.refresh.places import KINDS, SALES, SHOPS, Folder, day, place, sale, same_rows
from tests.refresh.plans import MARTS, STEPS
from wayang_airflow import Configuration, PlanBuilder, WayangContext, col
from wayang_airflow.storage.write.contract import TargetWrite

#: How often each is drawn.
_EVENTS = {
    "new_day": 8,
    "late_rows": 4,
    "delete": 3,
    "update": 3,
    "change_shops": 4,
    "compact": 1,
    "expire": 0.4,
    "add_column": 0.4,
    "edit_plan": 0.5,
    "write_target": 0.5,
    "nothing": 1,
}


class Killed(BaseException):
    pass


class History:
    def __init__(self, seed, root, properties):
        self.random, self._properties = random.Random(seed), properties
        draw = self.random
        # Seeds go through the marts in turn, so that a short campaign meets them all.
        self.mart = list(MARTS)[seed % len(MARTS)]
        self.steps, self.literal = draw.sample(list(STEPS), draw.choice([0, 1, 1, 2])), 0
        kinds = [draw.choice(list(KINDS)), "delta", draw.choice(list(KINDS))]
        if kinds[0] == kinds[2] == "iceberg":  # they would share a connection
            kinds[2] = "delta"
        self.sales, self.shops, self.target = (place(k, root / str(n)) for n, k in enumerate(kinds))
        self.requires, self.is_partitioned = draw.random() < 0.85, draw.random() < 0.4
        self.has_run_keys = draw.random() < 0.5
        self.log = [f"seed {seed}: {self.steps}, {self.mart}, {kinds}"]
        self._rows, self._days, self._ids, self._schema = [], 0, 0, SALES

    def run(self, steps=7):
        """How each step was refreshed."""
        self.change_shops()
        for _ in range(3):
            self.new_day()
        methods = [self.refresh_and_compare()]
        for _ in range(steps):
            for event in self.random.choices(
                list(_EVENTS), list(_EVENTS.values()), k=self.random.randint(1, 2)
            ):
                self.log.append(event)
                getattr(self, event)()
            methods.append(self.refresh_and_compare())
        for each in (self.sales, self.target):
            getattr(each, "close", bool)()
        return methods[1:]

    @contextlib.contextmanager
    def plan(self, **properties):
        connections = {**self.sales.connections, **self.target.connections}
        with WayangContext(
            Configuration({"wayang.core.platforms": "local", **properties}), connections
        ) as context:
            yield PlanBuilder(context)

    def mart_of(self, plan):
        rows = self.sales.read(plan)
        for step in self.steps:
            rows = STEPS[step](rows, self.literal)
        return MARTS[self.mart](rows, self.shops.read(plan))

    def refresh(self):
        key = {"wayang.core.run-key": f"run {self._days}"} if self.has_run_keys else {}
        with self.plan(**self._properties, **key) as plan:
            options = {"require_incremental": self.requires, "allow_empty": True}
            if self.is_partitioned and self.mart in ("copy", "daily totals", "medians", "sql top of the day"):
                options["partition_by"] = "day"
            self.target.write(self.mart_of(plan), mode="refresh", **options)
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
        with self.plan() as plan:
            wanted = self.mart_of(plan).to_arrow()
            found = self.target.read(plan).to_arrow() if self.target.exists() else wanted.slice(0, 0)
        assert same_rows(found, wanted), "\n".join(self.log)
        return method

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

    def new_day(self):
        self._days += 1
        self._append([self._sale(self._days - 1) for _ in range(self.random.randint(2, 6))])

    def late_rows(self):
        self._append([self._sale(self.random.randrange(self._days)) for _ in range(2)])

    def delete(self):
        self._rewrite_a_day(lambda rows: self.random.sample(rows, self.random.randrange(len(rows))))

    def update(self):
        changed = {"units": self.random.randint(1, 9), "shop": self.random.randint(1, 4)}
        self._rewrite_a_day(lambda rows: [{**rows[0], **changed}, *rows[1:]])

    def change_shops(self):
        draw = self.random
        shops = [
            (shop, draw.choice(["north", "south", None]), draw.randint(1, 2)) for shop in (1, 2, 3, 5, None)
        ]
        rows = pa.Table.from_pylist([dict(zip(SHOPS.names, s)) for s in draw.sample(shops, 3)], SHOPS)
        with self.plan() as plan:
            self.shops.write(
                plan.load_collection(rows), mode=draw.choice(["overwrite", "overwrite", "append"])
            )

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--platform", default="local")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no history after so long")
    options = parser.parse_args()
    methods, failed = Counter(), []
    end = time.monotonic() + options.minutes * 60
    for seed in range(options.first, options.first + options.histories):
        if time.monotonic() > end:
            break
        with tempfile.TemporaryDirectory() as root:
            os.environ["WAYANG_HOME"] = root
            history = History(seed, Path(root), {"wayang.core.platforms": options.platform})
            try:
                methods.update(history.run())
            except Exception as error:
                failed.append(seed)
                print(*history.log, f"{type(error).__name__}: {str(error)[:400]}", sep="\n  ", flush=True)
    for method, steps in methods.most_common():
        print(f"{method:<32}{steps:>7,}{steps / methods.total():>8.1%}")
    raise SystemExit(f"These seeds failed: {failed}" if failed else 0)


if __name__ == "__main__":
    main()
