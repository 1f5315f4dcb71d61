"""Remakes the shipped calibration and cost model from real runs. It wants an idle machine for 5 minutes.

python -m scripts.make_defaults
"""

import argparse
import tempfile
from pathlib import Path

from tests.support.postgres import running_postgres
from wayang_airflow import Configuration, TableSource
from wayang_airflow.execution.history.experience import experience_line
from wayang_airflow.ml import calibrating, train_cost_model, workloads
from wayang_airflow.ml.runtime import DEFAULT_MODEL
from wayang_airflow.optimizer.calibration import SHIPPED, Calibration


class InDatabase(workloads.Inputs):
    def facts(self, plan):
        return plan.read_table(TableSource("db", f"facts_{self.rows}"))

    def regions(self, plan):
        return plan.read_table(TableSource("db", f"regions_{self.rows}"))


def time_postgres(bench, database):
    bench.say("Timing postgres")
    jobs = {f"{name} of a table": job for name, job in workloads.RELATIONAL.items()}
    for files in (bench.small, bench.large):
        load = {
            "facts": lambda p, d: d.facts(p).write_table("db", f"facts_{d.rows}", mode="overwrite"),
            "regions": lambda p, d: d.regions(p).write_table("db", f"regions_{d.rows}", mode="overwrite"),
        }
        bench.warm_up(load, files, "local")
        database.execute("VACUUM ANALYZE")
        tables = InDatabase(files.folder, files.rows)
        if files is bench.small:
            bench.warm_up(jobs, tables, "postgres")
        for platform in ("local", "postgres"):
            bench.time(jobs, tables, platform)
        bench.time(workloads.crossing("postgres", "local"), tables, "local,postgres")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--into", type=Path, help="a folder for a trial, in place of the package")
    parser.add_argument("--without-spark", action="store_true")
    options = parser.parse_args()
    with running_postgres() as server:
        database = server.new_database()
        with calibrating.bench(
            Configuration(), options.scale, connections={"db": database.connection}
        ) as bench:
            bench.time_local()
            bench.time_storage()
            time_postgres(bench, database)
            if not options.without_spark:
                bench.time_spark()
    fitted = calibrating.fit_calibration(bench.runs)
    before, after = (calibrating.error_of(bench.runs, factors) for factors in (Calibration({}), fitted))
    print(f"The formulas are off by {before:.2f} times as written, and by {after:.2f} once calibrated.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.into or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        lines = [experience_line(run.under(fitted), run.milliseconds) for run in bench.runs]
        (folder / "experience.log").write_text("\n".join([*lines, ""]))
        (folder / "calibration.json").write_bytes(fitted.to_json(calibrating.describe_machine(bench.runs)))
        # The formulas were fitted to these very runs, so a model that is scored on held-out ones may lose.
        print(train_cost_model(folder / "experience.log", folder / "default.onnx", force=True))
        if options.into is None:
            Path(SHIPPED).write_bytes((folder / "calibration.json").read_bytes())
            Path(DEFAULT_MODEL).write_bytes((folder / "default.onnx").read_bytes())


if __name__ == "__main__":
    main()
