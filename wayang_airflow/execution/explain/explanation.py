"""What ran where, and why."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from wayang_airflow.core import secrets
from wayang_airflow.core.errors import explains_misuse

#: The version of the explanation format. Fields may be added without changing it.
VERSION = 1

_SINK_COUNTS = ("inserted", "updated", "deleted", "versions_removed", "files_removed", "files_added")
_DEEPEST_INDENT = 12
# Values that the package chooses, and that programs compare: a password such as "spark" must not garble them.
_OUR_OWN_WORDS = {"status", "platform", "platforms", "channel", "from", "to", "kind"}


@explains_misuse
class Explanation:
    """A job's plan, the choice of platforms and, once it has run, its true rows and times.

    `str()` gives a readable tree, `to_dict()` plain JSON, and `to_html()` a page that draws it.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields: dict[str, Any] = _copy(fields)

    def to_dict(self) -> dict[str, Any]:
        return _copy(self._fields)

    def to_html(self) -> str:
        from wayang_airflow.execution.explain.drawing import render_html

        return render_html([self.to_dict()])

    def _repr_html_(self) -> str:
        from wayang_airflow.execution.explain.drawing import render_frame

        return render_frame([self.to_dict()])

    def __repr__(self) -> str:
        return f"<Explanation: {_headline(self._fields)}>"

    def __str__(self) -> str:
        return "\n".join([_headline(self._fields), *_tree(self._fields), *_remarks(self._fields)])


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.0f} min"


def _copy(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy with no secret in it."""
    redact = functools.cache(secrets.redact)  # every operator repeats the columns' names

    def copy(value: Any) -> Any:
        if isinstance(value, str):
            return redact(value)
        if isinstance(value, list | tuple):
            return [copy(inner) for inner in value]
        if isinstance(value, Mapping):
            return {k: deepcopy(inner) if k in _OUR_OWN_WORDS else copy(inner) for k, inner in value.items()}
        return value

    return copy(fields)


def _headline(job: Mapping[str, Any]) -> str:
    line = f"{job['job']}: {job['status']}"
    if job["platforms"]:
        line += f" on {' + '.join(job['platforms'])}"
    if job.get("elapsed_ms") is not None:
        line += f" in {duration(job['elapsed_ms'])}"
    if job.get("estimated_ms") is not None:
        line += f" (estimated {duration(job['estimated_ms'])}, cost model: {job['cost_model']})"
    return line


def _tree(job: Mapping[str, Any]) -> Iterator[str]:
    """Each sink with its inputs beneath it. A chain stays at one depth, and only a branch is indented."""
    operators = {op["id"]: op for op in job["operators"]}
    sources = {i: [*op["inputs"], *op.get("broadcasts", {}).values()] for i, op in operators.items()}
    read = {source for inputs in sources.values() for source in inputs}
    ends = [i for i in reversed(operators) if i not in read]
    pending = [(i, "", "") if len(ends) == 1 else (i, "* ", "  ") for i in ends]
    shown: set[int] = set()
    while pending:
        operator_id, first, rest = pending.pop()
        if operator_id in shown or operator_id not in operators:
            yield f"  {first}(#{operator_id}, as above)"
            continue
        shown.add(operator_id)
        op = operators[operator_id]
        yield f"  {first}{_operator_line(op, job)}"
        yield from (f"  {rest}     {detail}" for detail in _details(op, job))
        inputs = sources[operator_id]
        if len(inputs) == 1 or len(rest) > 3 * _DEEPEST_INDENT:
            pending += [(source, rest, rest) for source in reversed(inputs)]
        elif inputs:
            pending.append((inputs[-1], rest + "└─ ", rest + "   "))
            pending += [(source, rest + "├─ ", rest + "│  ") for source in reversed(inputs[:-1])]


def _operator_line(op: Mapping[str, Any], job: Mapping[str, Any]) -> str:
    name = f' "{op["name"]}"' if op["name"] not in (None, op["kind"]) else ""
    ends = [end["target"] for end in (*job["sources"], *job["sinks"]) if end.get("operator") == op["id"]]
    low, high = op["estimated_rows"]["lower"], op["estimated_rows"]["upper"]
    estimate = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    shown = estimate if op["actual_rows"] is None else f"{op['actual_rows']:,}"
    rows = f"{shown} {'row' if shown == '1' else 'rows'}{' expected' if op['actual_rows'] is None else ''}"
    if op["actual_rows"] is not None and not low == high == op["actual_rows"]:
        rows += f" (expected {estimate})"
    translated = "translated in part" if op["note"] else "translated"
    remarks = [
        *(["called in Python" if op.get("runs_python") else translated] if op["translated"] else []),
        *([f"{op['rounds']} rounds"] if op.get("rounds") else []),
        *(["FAILED"] if job.get("failed_operator") == op["id"] else []),
    ]
    return " ".join(
        [f"#{op['id']} {op['kind']}{name}", *ends, f"[{op['channel']}]", ", ".join([rows, *remarks])]
    )


def _details(op: Mapping[str, Any], job: Mapping[str, Any]) -> Iterator[str]:
    if op["note"]:
        yield f"in Python: {op['note']}"
    for source in job["sources"]:
        if source.get("operator") == op["id"] and source["files_read"] + source["files_skipped"]:
            yield f"files: {source['files_read']:,} read, {source['files_skipped']:,} skipped"
    for sink in job["sinks"]:
        if sink.get("operator") == op["id"] and sink.get("refresh"):
            yield from _refresh(sink)
        if sink.get("operator") == op["id"] and (counts := [name for name in _SINK_COUNTS if sink.get(name)]):
            yield ", ".join(f"{name.replace('_', ' ')}: {sink[name]:,}" for name in counts)
    for step in job["conversions"]:
        if step["after"] == op["id"]:
            yield f"then {step['from']} -> {step['to']}"


def _refresh(sink: Mapping[str, Any]) -> Iterator[str]:
    method = f" ({sink['refresh_method']})" if sink.get("refresh_method") else ""
    saved = f", about {duration(sink['saved_ms'])} saved" if sink.get("saved_ms") else ""
    files = f"{sink['files_read']:,} of {sink['files_total']:,} files read"
    yield f"refresh: {sink['refresh']}{method}, {files}{saved}"
    if sink.get("refresh_reason"):
        yield f"because {sink['refresh_reason']}. {sink.get('refresh_remedy') or ''}".strip()


def _remarks(job: Mapping[str, Any]) -> Iterator[str]:
    for other in job["alternatives"]:
        estimate = "" if other["estimated_ms"] is None else f" (estimated {duration(other['estimated_ms'])})"
        alone = " alone" if set(other["platforms"]) < set(job["platforms"]) else ""
        yield f"Not on {' + '.join(other['platforms'])}{alone}{estimate}: {other['why_not']}"
    if (history := job.get("history")) and history["runs"]:
        yield f"Estimates draw on {history['runs']:,} earlier {'run' if history['runs'] == 1 else 'runs'}"
    for replan in job["replans"]:
        rest = replan.get("estimated_ms")
        yield f"Replanned: {replan['reason']}" + (
            "" if rest is None else f" (the rest: about {duration(rest)})"
        )
    for check in job.get("checks", ()):
        outcome = "passed" if check["passed"] else "FAILED"
        yield f'Check "{check["name"]}" {outcome}: {check["failures"]:,} rows break it'
        yield from (f"  {row}" for row in check["rows"])
    yield from (f"Warning: {warning}" for warning in job["warnings"])
    if job["error"]:
        yield f"Error: {job['error']}"
