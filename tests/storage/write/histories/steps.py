"""What happens to a target, as plain data. Any step may be left out of a history, so that it can shrink."""

import itertools
import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

DAYS = ("a", "b", "c")
#: How a job leaves out what its target has: by a subquery, by a maximum that it collected, by an anti-join.
INCREMENTAL = ("watermark", "collected watermark", "anti-join")


class Row(NamedTuple):
    id: int
    day: str
    value: int


@dataclass(frozen=True)
class Attempt:
    """A first try, a retry or a cleared run."""

    run: str
    #: A mode; "replace_file", which takes no rows too; "where", which overwrites `day`;
    #: one of INCREMENTAL, with `rows` as the source; or "only_new".
    job: str
    rows: tuple[Row, ...]
    day: str | None = None
    #: A task that appends in a loop.
    batches: int = 1
    #: How many of its writes succeed before it fails.
    fails_after: int | None = None
    #: The `on_rerun` that the user picks if a refusal offers it.
    choice: str | None = None
    #: Another run, which commits after this one has read and before it commits.
    overtaken_by: "Attempt | None" = None


@dataclass(frozen=True)
class Rebuild:
    """Another run overwrites the target with the rows that it holds, or with new values for them."""

    reads_target: bool
    added_to_values: int = 0


@dataclass(frozen=True)
class Deliver:
    """A file arrives in the inbox that "only_new" reads, perhaps for the second time."""

    name: str
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Archive:
    """A file leaves the inbox."""

    name: str


@dataclass(frozen=True)
class OtherAppend:
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class OtherDelete:
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Compact:
    pass


@dataclass(frozen=True)
class Vacuum:
    pass


@dataclass(frozen=True)
class Maintain:
    """Our own upkeep."""

    compacts: bool
    #: How many versions it keeps. None for all.
    keep_last: int | None


@dataclass(frozen=True)
class RollBack:
    #: How many versions.
    count: int


@dataclass(frozen=True)
class History:
    kind: str
    is_partitioned: bool
    steps: tuple
    platform: str = "local"

    def without(self, place):
        return replace(self, steps=self.steps[:place] + self.steps[place + 1 :])

    def __str__(self):
        steps = "".join(f"\n    {step}," for step in self.steps)
        return f"History({self.kind!r}, {self.is_partitioned}, ({steps}\n), {self.platform!r})"


@dataclass
class _Drawing:
    chance: random.Random
    jobs: list[str]
    attempts: list[Attempt] = field(default_factory=list)
    deliveries: list[Deliver] = field(default_factory=list)
    seen: list[Row] = field(default_factory=list)
    numbers: itertools.count = field(default_factory=lambda: itertools.count(1))

    def new_rows(self, day=None):
        count = self.chance.randint(1, 3)
        rows = [Row(next(self.numbers), day or self.chance.choice(DAYS), 0) for _ in range(count)]
        self.seen += rows
        return tuple(rows)

    def known_rows(self):
        return self.chance.sample(self.seen, min(len(self.seen), self.chance.randint(1, 2)))

    def delivery(self):
        """Names come in no order, and some files come again."""
        if self.deliveries and self.chance.random() < 0.25:
            return self.chance.choice(self.deliveries)
        self.deliveries.append(Deliver(f"{self.chance.getrandbits(32):x}", self.new_rows()))
        return self.deliveries[-1]

    def first_attempt(self):
        chance, job = self.chance, self.chance.choice(self.jobs)
        if job == "only_new":
            return self._made(Attempt(f"run {len(self.attempts)}", job, ()))
        day = chance.choice(DAYS) if job == "where" else None
        known = self.known_rows()
        rows = self.new_rows(day)
        if job == "upsert":
            rows += tuple(Row(row.id, chance.choice(DAYS), next(self.numbers)) for row in known)
        elif job == "append" and chance.random() < 0.15:  # equal rows are two rows
            rows += (chance.choice([*known, *rows]),)
        batches = 2 if job == "append" and len(rows) > 1 and chance.random() < 0.2 else 1
        return self._made(Attempt(f"run {len(self.attempts)}", job, rows, day, batches))

    def overlap(self):
        slow, quick = self.first_attempt(), self.first_attempt()
        # A job that reads its target, or replaces rows, fails when it is overtaken.
        return replace(slow, overtaken_by=quick) if slow.job in ("append", "only_new") else slow

    def retry(self):
        return self._made(self.chance.choice(self.attempts))

    def correction(self):
        earlier = self.chance.choice(self.attempts)
        first, rest = earlier.rows[:1], earlier.rows[1:]
        changed = tuple(row._replace(value=next(self.numbers)) for row in first)
        moved = tuple(row._replace(day=earlier.day or self.chance.choice(DAYS)) for row in first)
        added = earlier.rows + self.new_rows(earlier.day)
        rows = self.chance.choice([changed + rest, moved + rest, added, rest, ()])
        return self._made(earlier if earlier.batches > 1 else replace(earlier, rows=rows))

    def _made(self, attempt):
        fails_after = self.chance.randrange(attempt.batches) if self.chance.random() < 0.1 else None
        choice = self.chance.choice([None, "keep", "replace"])
        self.attempts.append(replace(attempt, fails_after=fails_after, choice=choice))
        return self.attempts[-1]


def draw(seed, target, platform="local"):
    """`target` is a class of `targets`, and has the steps that it has methods and modes for."""
    chance = random.Random(f"{seed} {target.kind}")
    is_partitioned = "overwrite_partitions" in target.modes and chance.random() < 0.6
    jobs = ["overwrite" if "append" in target.modes else "replace_file"]
    jobs += ["append"] * 7 + list(INCREMENTAL) if "append" in target.modes else []
    jobs += ["upsert", "where"] if "upsert" in target.modes else []
    jobs += ["overwrite_partitions"] * 2 if is_partitioned else []
    has_inbox = "append" in target.modes and seed % 5 == 4
    drawing = _Drawing(chance, ["only_new"] if has_inbox else jobs)
    # Each with its weight, and the method that the target must have.
    makers = [
        (drawing.first_attempt, 5, "write"),
        (drawing.overlap, 3 if has_inbox else 1, "append_elsewhere"),
        (drawing.retry, 6, "write"),
        (drawing.delivery, 7, "write") if has_inbox else (drawing.correction, 5, "write"),
        (lambda: Archive(chance.choice(drawing.deliveries).name), 2 * has_inbox, "write"),
        (lambda: Rebuild(chance.random() < 0.5, chance.choice([0, 0, 1000])), 1, "write"),
        (lambda: OtherAppend(drawing.new_rows()), 1, "append_elsewhere"),
        (lambda: OtherDelete(tuple(row.id for row in drawing.known_rows())), 2, "delete_elsewhere"),
        (Compact, 2, "compact"),
        (Vacuum, 1, "vacuum"),
        (lambda: Maintain(chance.random() < 0.7, chance.choice([None, 1, 1, 3])), 5, "handle"),
        (lambda: RollBack(chance.randint(1, 2)), 2, "roll_back"),
    ]
    possible, weights = zip(*((make, weight) for make, weight, method in makers if hasattr(target, method)))
    steps = [drawing.delivery()] if has_inbox else []
    steps += [drawing.first_attempt(), *(make() for make in chance.choices(possible, weights, k=8))]
    return History(target.kind, is_partitioned, tuple(steps), platform)
