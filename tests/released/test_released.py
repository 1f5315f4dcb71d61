"""What users wrote and stored with version 0.1.0 goes on working. Never write the samples again."""

import runpy
import shutil
from pathlib import Path

import pytest

from tests.released import jobs
from wayang_airflow import PlanBuilder

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", jobs.JOBS)
def test_a_jobs_history_is_found(name, tmp_path):
    assert jobs.run(name, shutil.copytree(SAMPLES / "history", tmp_path / "history"))["history"]["runs"] == 1
    assert jobs.run(name, tmp_path / "none")["history"]["runs"] == 0


def assert_holds_the_elements(path):
    found = PlanBuilder().read_object_file(path).collect()
    assert found == jobs.ELEMENTS
    assert list(map(type, found)) == list(map(type, jobs.ELEMENTS))


@pytest.mark.parametrize(
    ("sample", "module"), [("elements.objects", "plan.record"), ("elements-in-types.objects", "types.record")]
)
def test_an_object_file_opens_whichever_module_its_pickles_name(sample, module):
    assert f"wayang_airflow.{module}".encode() in (SAMPLES / sample).read_bytes()
    assert_holds_the_elements(SAMPLES / sample)


def test_an_object_file_of_today_opens(tmp_path):
    PlanBuilder().load_collection(jobs.ELEMENTS).write_object_file(tmp_path / "elements.objects")
    assert_holds_the_elements(tmp_path / "elements.objects")


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(SAMPLES.glob("examples/*.txt")), ids=lambda page: page.stem)
def test_the_examples_of_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    assert runpy.run_path(str(shutil.copy(page, tmp_path / "examples.py")), run_name="__main__")
