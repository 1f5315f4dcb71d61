"""Times a run that finds a few new files among many that its target has taken, beside listing them."""

from __future__ import annotations

import json
import statistics
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

from benchmarks import harness
from benchmarks.etl.common import PROPERTIES, S3
from benchmarks.etl.slow_s3 import SlowS3, slow_s3
from benchmarks.harness import DATA, BenchmarkError, Contender

_KINDS = ("Folder", "Delta", "Iceberg")
_NEW_FILES, _ROWS_IN_A_FILE, _FILES_IN_A_FOLDER = 10, 100, 1000
_LISTING = "The listing"


def _fill(inbox: Path, files: int) -> None:
    for number in range(files):
        folder = inbox / f"{number // _FILES_IN_A_FOLDER:04}"
        if number % _FILES_IN_A_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"events-{number:06}.json").touch()


def _deliver(inbox: Path) -> None:
    (folder := inbox / "today").mkdir(exist_ok=True)
    for _ in range(_NEW_FILES):
        rows = (json.dumps({"id": number, "kind": "view"}) for number in range(_ROWS_IN_A_FILE))
        (folder / f"events-{uuid.uuid4().hex}.json").write_text("\n".join(rows))


def _measure(
    place: str, url: str, inbox: Path, s3: SlowS3, kinds: Sequence[str], repeats: int
) -> list[list[str]]:
    env = {S3: json.dumps({"connection": s3.connection}), "AWS_EC2_METADATA_DISABLED": "true"}

    def contenders() -> list[Contender]:
        """Under a run key of their own, as in a task."""
        keyed = {**env, PROPERTIES: json.dumps({"wayang.core.run-key": uuid.uuid4().hex})}
        job = harness.module("benchmarks.only_new.jobs", url)
        runs = [Contender(k, [*job, k, str(inbox.with_name(f"{place}-{k}"))], env=keyed) for k in kinds]
        return [*runs, Contender(_LISTING, job, env=env)]

    _deliver(inbox)
    harness.race(contenders()[:-1], 1, same=None)
    turns = []
    for _ in range(repeats):
        _deliver(inbox)
        turns.append(results := harness.race(contenders(), 1, same=None))
        if (rows := {results[kind].answer["rows"] for kind in kinds}) != {_NEW_FILES * _ROWS_IN_A_FILE}:
            raise BenchmarkError(f"The runs took {rows} rows from {url}")
    listing = statistics.median(turn[_LISTING].answer["seconds"] for turn in turns)
    runs = {kind: statistics.median(turn[kind].seconds for turn in turns) for kind in kinds}
    return [
        [place, kind, *(f"{s:.2f} s" for s in (listing, run, run - listing))] for kind, run in runs.items()
    ]


def main() -> None:
    parser = harness.arguments(__doc__, repeats=3)
    parser.add_argument("--files", type=int, default=100_000, help="those that have been taken")
    parser.add_argument("--targets", nargs="+", choices=_KINDS, default=_KINDS)
    args = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="only-new-", dir=DATA) as folder, slow_s3(Path(folder)) as s3:
        inbox = Path(folder, "lake", "inbox")
        _fill(inbox, args.files)
        rows = [
            row
            for place, url in (("Disk", f"{inbox}/"), ("S3", "s3://lake/inbox/"))
            for row in _measure(place, url, inbox, s3, args.targets, args.repeats)
        ]
    method = (
        f"{args.files:,} JSON files have been taken, and {_NEW_FILES} are new. The old ones are empty, "
        "since a run opens none of them. The run is a whole cold process; the listing is the store's call "
        "alone. S3 answers after 30 ms, and the targets are on disk."
    )
    table = harness.table(["Files on", "Target", _LISTING, "The run", "Beyond the listing"], rows)
    harness.publish("only-new", f"{table}\n\n{method}", args.write)


if __name__ == "__main__":
    main()
