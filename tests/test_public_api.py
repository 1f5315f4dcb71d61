"""Released names and signatures must last. Add to the snapshot with `python -m tests.test_public_api`."""

import importlib
import inspect
from pathlib import Path

SNAPSHOT = Path(__file__).with_name("public_api.txt")
MODULES = ("wayang_airflow", "wayang_airflow.extend", "wayang_airflow.ml", "wayang_airflow.testing")
#: Plugins get these from a job, and never make one.
ONLY_RECEIVED = ("JobEnvironment", "Operator")
#: A sink's other members are for the engine alone.
OF_SINKS = ("__init__", "accepts", "begin", "kind", "target")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("wayang_airflow")


def signature(function):
    """Without annotations, which may be refined, and with defaults that print the same in every run."""
    parameters = inspect.signature(function).parameters.values()
    plain = (type(None), bool, int, float, str, tuple, type)
    bare = [
        each.replace(annotation=each.empty, default=each.default if isinstance(each.default, plain) else ...)
        for each in parameters
    ]
    return str(inspect.Signature(bare))


def members(cls):
    from wayang_airflow.extend import Sink

    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, value in vars(base).items():
            if issubclass(cls, Sink) and name not in OF_SINKS:
                continue
            if (name == "__init__" and cls.__name__ not in ONLY_RECEIVED) or not name.startswith("_"):
                function = inspect.unwrap(getattr(value, "__func__", value))
                yield name, signature(function) if inspect.isfunction(function) else ""


def public_api():
    from wayang_airflow import PlanBuilder, col, when
    from wayang_airflow.core import properties

    # These are reached only as results.
    unnamed = [col("a").str, col("a").dt, when(col("a")), PlanBuilder().load_collection([]).group_by("a")]
    named = {type(value).__name__: type(value) for value in unnamed}
    for module in map(importlib.import_module, MODULES):
        names = dir(module) if module.__name__ == "wayang_airflow" else module.__all__
        named.update({f"{module.__name__}.{name}": getattr(module, name) for name in names})
    lines = {f"property {key}" for key in properties.KNOWN}
    for name, value in named.items():
        lines.add(name + (signature(value) if inspect.isfunction(value) else ""))
        if inspect.isclass(value):
            lines.update(f"{name}.{member}{shape}" for member, shape in dict(members(value)).items())
    return sorted(lines)


def test_the_public_api_is_that_of_the_snapshot():
    assert public_api() == SNAPSHOT.read_text().splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(public_api()) + "\n")
