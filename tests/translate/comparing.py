"""Compares what a plan gives with what plain Python gives: in value, type and failure."""

import dataclasses
import datetime
import functools
import itertools
import math

import pyarrow as pa

from wayang_airflow import Record
from wayang_airflow.types.codec import decode
from wayang_airflow.types.elements import records_of


def elements_of(data):
    if not isinstance(data, pa.Table):
        return list(data)
    return [row for batch in data.to_batches() for row in decode(batch, records_of(data.schema))]


def spelled(value, digits=None):
    """Equal only for values of one class and one spelling, so 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if isinstance(value, Record):
        return "Record", spelled(value.as_dict(), digits)
    if isinstance(value, dict):
        return "dict", [(key, spelled(item, digits)) for key, item in value.items()]
    if dataclasses.is_dataclass(value):
        return type(value).__name__, spelled(vars(value), digits)
    if isinstance(value, tuple | list):
        return type(value).__name__, [spelled(item, digits) for item in value]
    if isinstance(value, datetime.datetime):
        return "datetime", value.isoformat(), value.fold
    if isinstance(value, float) and digits and math.isfinite(value):
        return "float", f"{value:.{digits}g}"
    return type(value).__name__, repr(value)


def as_bag(values, digits=None):
    return sorted(repr(spelled(value, digits)) for value in values)


def in_python(kind, elements, function, key=None):
    if kind == "reduce":
        groups = {}
        for element in elements:
            groups.setdefault(key and key(element), []).append(element)
        return [functools.reduce(function, group) for group in groups.values()]
    if kind == "key":
        return sorted(elements, key=function)
    if kind == "flat_map":
        return list(itertools.chain.from_iterable(map(function, elements)))
    return list({"map": map, "filter": filter}[kind](function, elements))


def in_plan(kind, quanta, function, key=None):
    if kind == "reduce":
        return quanta.reduce_by_key(key, function) if key else quanta.reduce(function)
    return quanta.sort(function) if kind == "key" else getattr(quanta, kind)(function)


def entries_with_functions(plan):
    """The last job's operators that have a function."""
    return [op for op in plan.explanations[-1].to_dict()["operators"] if op["translated"] is not None]


def ran_in_engine(plan):
    return all(op["translated"] and not op["runs_python"] for op in entries_with_functions(plan))
