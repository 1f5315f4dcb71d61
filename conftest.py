"""Fixtures for the tests, and for the examples in docstrings."""

import os
from pathlib import Path

import pytest

import wayang_airflow
from wayang_airflow import Configuration, PlanBuilder, Record, WayangContext
from wayang_airflow.core import secrets

ROOT = Path(__file__).parent

pytest_plugins = [f"tests.support.{path.stem}" for path in sorted(ROOT.glob("tests/support/[a-z]*.py"))]

# No client may look for credentials, metadata or an address beyond this machine.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", SPARK_LOCAL_IP="127.0.0.1")
os.environ["PATH"] = os.pathsep.join(
    [os.environ["PATH"], str(ROOT / ".tools/conda/bin"), str(ROOT / ".tools/npm/node_modules/.bin")]
)


def on_spark(value):
    return pytest.param(value, marks=pytest.mark.spark)


@pytest.fixture(params=["local", on_spark("spark")])
def platform(request):
    return request.param


@pytest.fixture(params=["local.rows", "local.arrow", on_spark("spark.rdd"), on_spark("spark.dataset")])
def engine(request):
    return request.param


@pytest.fixture
def make_plan(request):
    """Makes PlanBuilders, each with a context (and so an attempt) of its own. `platform` may list several."""
    contexts = []

    def make(platform="local", connections=None, properties=None):
        spark = request.getfixturevalue("spark_properties") if "spark" in (platform or "") else {}
        settings = {"wayang.core.platforms": platform, **spark, **(properties or {})}
        contexts.append(WayangContext(Configuration(settings), connections))
        return PlanBuilder(contexts[-1])

    yield make
    for context in contexts:
        context.close()


@pytest.fixture
def plan(make_plan, platform):
    return make_plan(platform)


@pytest.fixture
def engine_plan(make_plan, engine):
    """Runs on `engine` whatever can run there, and the rest on the same platform."""
    return make_plan(engine.partition(".")[0], properties={"wayang.core.channels": engine})


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The public test files are not beside this checkout.")
    return folder


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """What one test's jobs teach the optimizer must not reach another's, nor the user's own cache."""
    monkeypatch.setenv("WAYANG_HOME", str(tmp_path_factory.getbasetemp() / "homes" / os.urandom(6).hex()))


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch):
    """One test's password must not be masked out of another's messages."""
    monkeypatch.setattr(secrets, "_known", set(secrets._known))


@pytest.fixture(autouse=True)
def _docstring_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        plan = PlanBuilder()
        orders = [Record(id=1, city="Oslo", amount=5), Record(id=2, city="Oslo", amount=7)]
        doctest_namespace.update({name: getattr(wayang_airflow, name) for name in wayang_airflow.__all__})
        doctest_namespace.update(
            plan=plan, numbers=plan.load_collection([1, 2, 3]), orders=plan.load_collection(orders)
        )


@pytest.fixture
def parquet_in_duckdb(monkeypatch):
    """DuckDB then reads all the Parquet that it can, though no query needs the rows."""
    monkeypatch.setattr("wayang_airflow.platforms.local.duckdb.executor.is_quick_in_arrow", lambda _: False)
