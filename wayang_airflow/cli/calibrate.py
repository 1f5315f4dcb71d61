"""`wayang calibrate`: fits the cost formulas to this machine and cluster."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from wayang_airflow.core.configuration import Configuration
from wayang_airflow.core.errors import ConfigurationError, PlatformError
from wayang_airflow.core.extras import require
from wayang_airflow.core.home import home_path
from wayang_airflow.core.properties import job, learning

if TYPE_CHECKING:
    from wayang_airflow.core.environment import JobEnvironment

_LARGEST_SCALE = 100


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "calibrate",
        help="fit the cost formulas to this machine and cluster",
        description="Times small jobs on every engine, for a few minutes. Run it on an idle worker.",
    )
    parser.add_argument(
        "--config", metavar="FILE", help="a .properties file, such as one that sets spark.master"
    )
    parser.add_argument("--platforms", metavar="NAMES", help="default: local and, where it can start, spark")
    parser.add_argument("--output", metavar="URL", help="default: where this machine's jobs look for it")
    parser.add_argument(
        "--data", metavar="FOLDER", help="for the generated data; a cluster should see it too"
    )
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the rows; more suit a large machine"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    for module in ("scipy", "threadpoolctl"):
        require(module, "ml", "wayang calibrate")
    require("pyiceberg.catalog.sql", "sql-catalog", "wayang calibrate")
    from wayang_airflow.core.environment import JobEnvironment
    from wayang_airflow.ml import calibrating
    from wayang_airflow.optimizer.calibration import FILE_NAME, load_calibration
    from wayang_airflow.storage.stores import locate

    if not 0 < arguments.scale <= _LARGEST_SCALE:
        raise ConfigurationError(
            f"--scale must be above 0 and at most {_LARGEST_SCALE}, not {arguments.scale}."
        )
    configuration = Configuration.load(arguments.config) if arguments.config else Configuration()
    url = arguments.output or learning.CALIBRATION_URL.read(configuration) or home_path(FILE_NAME)
    env = JobEnvironment(configuration.set_property(learning.CALIBRATION_URL.key, None))
    target, before = locate(url, env), load_calibration(env)
    others = _other_platforms(arguments.platforms, calibrating.OTHER_PLATFORMS, env)
    with calibrating.bench(configuration, arguments.scale, parent=arguments.data) as bench:
        bench.time_local()
        bench.time_storage()
        for name in others:
            calibrating.OTHER_PLATFORMS[name](bench)
    fitted = calibrating.fit_calibration(bench.runs)
    target.store.put(target.key, fitted.to_json(calibrating.describe_machine(bench.runs)))
    old, new = (calibrating.error_of(bench.runs, calibration) for calibration in (before, fitted))
    print(
        f"Over {len(bench.runs)} runs, estimates were typically off by {old:.2f} times, and now by {new:.2f}."
    )
    print(
        f"Wrote {target.url}" + (f"; name it in {learning.CALIBRATION_URL.key}." if arguments.output else "")
    )
    return 0


def _other_platforms(option: str | None, measurable: Collection[str], env: JobEnvironment) -> list[str]:
    """Those that are named or, with no names, those that can start here."""
    from wayang_airflow.api.context import Local
    from wayang_airflow.execution.run.platform_choice import find_platform

    named = job.PLATFORMS.parse(option) if option else job.PLATFORMS.read(env.configuration)
    known = [Local.platform, *measurable]
    if option and (unknown := [name for name in named if name not in known]):
        raise ConfigurationError(f'wayang calibrate measures {" and ".join(known)}, not "{unknown[0]}".')
    chosen = []
    for name in (name for name in measurable if name in named or not named):
        problem = find_platform(name, {}, "--platforms").describe(env).unavailable
        if not problem:
            chosen.append(name)
        elif named:
            raise PlatformError(problem)
        else:
            print(f"Leaving out {name}. {problem}")
    return chosen
