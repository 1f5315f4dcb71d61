import os
import subprocess
import sys

import pytest

from scripts.local_airflow import ROOT

pytestmark = pytest.mark.servers


def demo(home, *options):
    """With nothing on PATH, and so no Java."""
    env = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": str(home)}
    command = [sys.executable, ROOT / "scripts/demo.py", "--home", home, *options]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_demo_needs_no_server_and_no_java_and_says_when_spark_does(tmp_path):
    ended = demo(tmp_path)
    assert ended.returncode == 0, ended.stderr + (tmp_path / "airflow.log").read_text()[-5000:]
    assert "5,432 rows, 336,776 flights, 70,774 late" in ended.stdout
    assert "14 carriers, 842 flights, 158 late" in ended.stdout
    assert "Mark late departures" in ended.stdout
    assert "incremental  1 of 366 files read" in ended.stdout
    assert len((ended.stdout + ended.stderr).splitlines()) < 76

    ended = demo(tmp_path, "--day", "2013-01-01", "--platforms", "spark")
    assert ended.returncode == 1
    assert "Java" in ended.stderr
    assert "Traceback" not in ended.stderr
