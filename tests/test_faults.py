"""The quick set of the fault harness, and proof that its checks can fail."""

import dataclasses

import pytest

from benchmarks.faults import campaign, injection, targets
from benchmarks.faults.campaign import KINDS, Campaign, Kind, deal, run_faults
from benchmarks.faults.changes import CHANGE_KINDS, Changes

# They strike at another place in every run. The tests of commits stop a write at each of its steps instead.
AIMED_BY_THE_CLOCK = (injection.kill_task, injection.kill_task_in_commit, injection.kill_pool_process)


def test_the_deal_is_seeded_and_covers_every_kind():
    dealt = deal(KINDS, 300, 1)
    assert dealt == deal(KINDS, 300, 1) != deal(KINDS, 300, 2)
    assert [sum(each is kind for each, _ in dealt) for kind in KINDS] == [kind.share for kind in KINDS]


@pytest.mark.servers
@pytest.mark.parametrize(("kinds", "jobs"), [(KINDS, Campaign), (CHANGE_KINDS, Changes)])
def test_every_kind_of_fault_leaves_the_right_rows(kinds, jobs):
    # Each further server would cost seconds to start.
    near = [
        dataclasses.replace(kind, share=2, sinks=[sink for sink in kind.sinks if sink[1] in ("disk", "gcs")])
        for kind in kinds
        if kind.platform == "local" and kind.fault not in AIMED_BY_THE_CLOCK
    ]
    results = list(run_faults(deal(near, 2 * len(near), 1), 1, jobs))
    assert [(each.kind.title, each.where, each.problems) for each in results if each.problems] == []
    assert sum(each.landed for each in results) > len(results) / 2
    assert any(each.polls for each in results)


@pytest.mark.servers
def test_the_harness_notices_doubled_rows_and_litter():
    def forget_the_run_key(trial):
        job = dataclasses.replace(
            trial.job, properties={**trial.job.properties, "wayang.core.run-key": "other"}
        )
        return trial.runner.run(job), True

    def leave_litter(trial):
        outcome = trial.runner.run(trial.job)
        trial.target.place.put(f"{trial.target.name}/.left", b"")
        return outcome, True

    class Appended(targets.ParquetFolder):
        modes = ("append",)

    dealt = [
        (Kind("doubles", forget_the_run_key, [], 1), (Appended, "disk")),
        (Kind("litters", leave_litter, [], 1), (targets.CsvFile, "disk")),
    ]
    doubled, littered = run_faults(dealt, 1)
    assert doubled.problems[-1].startswith(f"After the rerun: {campaign.ROWS} rows too many")
    assert [problem[:14] for problem in littered.problems] == ["The rerun left"]
