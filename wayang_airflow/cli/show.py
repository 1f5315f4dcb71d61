"""`wayang show FILE`: prints or draws saved explanations."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from wayang_airflow.core.errors import DataError, StorageError
from wayang_airflow.execution.explain.drawing import render_html
from wayang_airflow.execution.explain.explanation import VERSION, Explanation

_LARGEST_FILE = 64 << 20
_WANTED = "Give a file that wayang.core.explain.enabled wrote, or the XCom wayang_explanation as JSON."


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "show",
        help="print or draw a saved explanation",
        description=_WANTED,
        usage="%(prog)s FILE [--html [PAGE]]",
    )
    parser.add_argument("file", metavar="FILE", help='one explanation or a list of them; "-" reads stdin')
    parser.add_argument(
        "--html", metavar="PAGE", nargs="?", const="-", help="draw it as a page; with no name, on stdout"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    jobs = _load(arguments.file)
    try:
        text = as_text(jobs)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"{arguments.file} is not a whole explanation ({error!r}). {_WANTED}") from None
    if arguments.html is None:
        print(text)
    elif arguments.html == "-":
        print(render_html(jobs))
    else:
        _save(arguments.html, render_html(jobs))
    return 0


def as_text(jobs: list[dict[str, Any]]) -> str:
    text = "\n\n".join(str(Explanation(job)) for job in jobs) or "No job ran."
    # A name in the file must not steer the terminal.
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def _load(name: str) -> list[dict[str, Any]]:
    try:
        if name == "-":
            content = sys.stdin.buffer.read(_LARGEST_FILE + 1)
        else:
            with open(name, "rb") as file:
                content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise StorageError(f"Cannot read {name}: {error.strerror}. {_WANTED}") from None
    if len(content) > _LARGEST_FILE:
        raise DataError(f"{name} is larger than {_LARGEST_FILE >> 20} MiB. {_WANTED}")
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not JSON: {error}. {_WANTED}") from None
    if isinstance(found, dict) and found.get("key") == "wayang_explanation":  # as Airflow's REST API gives it
        found = found.get("value")
    jobs = found if isinstance(found, list) else [found]
    for job in jobs:
        if not isinstance(job, dict) or "operators" not in job:
            raise DataError(f"{name} holds no explanation. {_WANTED}")
        if job.get("version") != VERSION:
            raise DataError(
                f"{name} holds an explanation of version {job.get('version')!r}, and this release reads "
                f"version {VERSION}. Show it with the release that wrote it."
            )
    return jobs


def _save(name: str, page: str) -> None:
    try:
        Path(name).write_text(page, encoding="utf-8")
    except OSError as error:
        raise StorageError(f"Cannot write {name}: {error.strerror}. Choose another path.") from None
    print(f"Drew the plan in {name}")
