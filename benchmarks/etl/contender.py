"""One job by one contender: `python -m benchmarks.etl.contender MODULE PROGRAM SOURCE [TARGET]`.

Each imports only what it needs, since its whole process is timed.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from pathlib import Path


def peak_bytes() -> int:
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    assert peak is not None
    return int(peak[1]) << 10


def main(module: str, program: str, *arguments: str) -> None:
    programs = importlib.import_module(f"benchmarks.etl.{module}")
    rows = getattr(programs, program)(*arguments)
    report = {
        "rows": sorted([key, float(total)] for key, total in rows or ()),
        "peak_bytes": peak_bytes(),
        "cpu_seconds": sum(os.times()[:2]),
        **getattr(programs, "estimate", dict)(),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
