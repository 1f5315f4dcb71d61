"""Runs every benchmark in turn. Each rewrites its own table in the docs."""

import subprocess
import sys

from benchmarks.harness import ROOT, module

BENCHMARKS = (
    "etl",
    "etl --scale 5 --jobs everyday",
    "lambdas",
    "tpch --expressions",
    "tpch",
    "tpch --scale 10 --repeats 3",
    "opaque",
    "shapes",
    "imports",
    "lakehouse",
    "refresh",
    "refresh.tpch",
    "merge",
    "reruns",
    "commits",
    "only_new",
    "choices",
    "scale",
    "faults",
    "faults --changes --count 1000",
)

if __name__ == "__main__":
    failed = [
        line
        for line in BENCHMARKS
        if subprocess.run(module(*f"benchmarks.{line}".split()), cwd=ROOT).returncode
    ]
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
