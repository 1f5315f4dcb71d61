"""Times every forced platform beside the optimizer's choice, for about 10 minutes."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from contextlib import ExitStack

from benchmarks.choices import measuring, overheads, scoring
from benchmarks.choices.cases import CASES
from benchmarks.choices.reads import fill_database
from benchmarks.harness import DATA, arguments, publish
from tests.support.postgres import running_postgres
from wayang_airflow import PlanBuilder
from wayang_airflow.platforms.spark import jvm
from wayang_airflow.platforms.spark.settings import with_sql_settings

_MASTER = "local[2]"
_SAVED = DATA / "choices.json"


def start_site(stack: ExitStack, with_database: bool) -> measuring.Site:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # An empty home, so that the shipped calibration is the one that is judged.
    os.environ["WAYANG_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
    session = jvm.start_session(_MASTER, with_sql_settings({"spark.driver.memory": "4g"}))
    stack.callback(jvm.stop_session, session, keep_jvm=False)
    if not with_database:
        return measuring.Site(_MASTER, None)
    database = stack.enter_context(running_postgres()).new_database()
    site = measuring.Site(_MASTER, database.connection)
    with site.context("local", None) as context:
        fill_database(PlanBuilder(context))
    database.execute("VACUUM ANALYZE", "CHECKPOINT")
    return site


def main() -> None:
    parser = arguments(__doc__, repeats=3)
    parser.add_argument("--resume", action="store_true", help="keep the cases that the last run finished")
    parser.add_argument(
        "--only", nargs="+", metavar="TEXT", help='cases with this in their name, or "overheads"'
    )
    parser.add_argument("--smallest", action="store_true", help="try the jobs at sizes that take no time")
    options = parser.parse_args()
    saved = json.loads(_SAVED.read_text()) if options.resume and _SAVED.exists() else {}

    def is_due(name: str) -> bool:
        return name not in saved and any(text in name for text in options.only or [""])

    def save(name: str, measured: object) -> None:
        saved[name] = measured
        print(name, json.dumps(measured), file=sys.stderr, flush=True)
        if not options.smallest:
            _SAVED.with_suffix(".new").write_text(json.dumps(saved))
            _SAVED.with_suffix(".new").replace(_SAVED)

    DATA.mkdir(exist_ok=True)
    due = [case for case in CASES if is_due(case.name)]
    with ExitStack() as stack:
        site = start_site(stack, any(case.uses_database for case in due))
        for job in dict.fromkeys(case.job for case in due):
            measuring.warm_up(next(case for case in due if case.job is job), site)
            for case in (case for case in due if case.job is job):
                save(
                    case.name,
                    measuring.measure(case.smallest if options.smallest else case, site, options.repeats),
                )
        if is_due("overheads"):
            save("overheads", overheads.measure(site, options.repeats))
    if cases := {case.name: saved[case.name] for case in CASES if case.name in saved}:
        is_whole = len(cases) == len(CASES) and "overheads" in saved and not options.smallest
        publish("choices", scoring.report(cases, saved.get("overheads")), options.write and is_whole)


if __name__ == "__main__":
    main()
