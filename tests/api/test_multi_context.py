import threading
import time

import pytest

from tests.support.processes import wait_until
from wayang_airflow import (
    CancelledError,
    FunctionError,
    MultiContext,
    MultiContextPlanBuilder,
    PlanError,
    WayangContext,
)

LOCAL = {"wayang.core.platforms": "local"}


@pytest.fixture
def contexts(tmp_path):
    with MultiContext(LOCAL) as a, MultiContext(LOCAL) as b:
        yield a.with_text_file_sink(tmp_path / "a.txt"), b.with_text_file_sink(tmp_path / "b.txt")


def loaded(contexts):
    return (
        MultiContextPlanBuilder(contexts).load_collection(contexts[0], [1]).load_collection(contexts[1], [2])
    )


def test_contexts_run_at_the_same_time(contexts, tmp_path):
    meeting = threading.Barrier(2, timeout=60)
    results = loaded(contexts).for_each(lambda data: data.map(lambda n: (meeting.wait(), n)[1])).execute()
    assert [result["rows"] for result in results] == [1, 1]
    assert [(tmp_path / name).read_text() for name in ("a.txt", "b.txt")] == ["1\n", "2\n"]


@pytest.mark.slow
def test_a_timeout_cancels_and_commits_nothing_later(contexts, tmp_path):
    def endless(n):
        while n == 2:
            time.sleep(0.01)
        return n

    with pytest.raises(CancelledError, match="timeout"):
        loaded(contexts).for_each(lambda data: data.map(endless)).execute(timeout=0.3)
    wait_until(lambda: all(each.name != "wayang-job" for each in threading.enumerate()), "the jobs to end")
    assert not (tmp_path / "b.txt").exists()


def test_one_contexts_failure_is_raised(contexts):
    with pytest.raises(FunctionError, match="ZeroDivisionError"):
        loaded(contexts).for_each(lambda data: data.map(lambda n: 1 / (n - 2))).execute()


def test_combining_and_merging(platform, request, tmp_path):
    settings = {"wayang.core.platforms": platform}
    settings.update(request.getfixturevalue("spark_properties") if platform == "spark" else {})
    a, b = MultiContext(settings).with_object_file_sink(tmp_path / "a"), MultiContext(LOCAL)
    tens = MultiContextPlanBuilder([a, b]).for_each(lambda plan: plan.load_collection([10]))
    pairs = loaded([a, b]).combine_each(tens, lambda ours, theirs: ours.cartesian(theirs))
    assert sorted(pairs.merge_union(WayangContext(LOCAL)).map(sum).collect()) == [11, 12]
    assert [explanation.to_dict()["platforms"] for explanation in pairs.explanations] == [
        [platform],
        ["local"],
    ]


def test_every_context_needs_a_source_and_a_sink(contexts):
    with pytest.raises(PlanError, match="no data for context 2"):
        MultiContextPlanBuilder(contexts).load_collection(contexts[0], [1]).execute()
    with pytest.raises(PlanError, match="no sink for context 1"):
        loaded([MultiContext(), MultiContext()]).execute()
