"""The `python` blocks of each page run from top to bottom, in an empty folder. Its links lead somewhere.

A page's `text` blocks are all that it prints, with `...` for what varies between runs.
"""

import doctest
import re
import runpy
from pathlib import Path

import pytest

from wayang_airflow.core import properties

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    # Functions translate only when their source is in a file.
    (tmp_path / "examples.py").write_text("\n".join(examples(page)))
    assert runpy.run_path(str(tmp_path / "examples.py"), run_name="__main__")
    shown, printed = "".join(examples(page, "text")), capsys.readouterr().out
    if shown:
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)]*)\)", index.read_text())}
    assert listed == set(index.parent.rglob("*.md")) - {index}


def test_every_property_is_documented():
    page = (ROOT / "docs" / "properties.md").read_text()
    assert set(re.findall(r"^\| `(wayang\.[a-z.-]+)`", page, re.MULTILINE)) == properties.KNOWN.keys()
