"""A quick share of the campaign in `histories`."""

import pytest

from tests.storage.write.histories import steps
from tests.storage.write.histories.campaign import Campaign
from tests.storage.write.targets import APPENDABLE, KINDS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.servers] * (kind == "postgres")) for kind in APPENDABLE]
)
def test_a_target_agrees_with_the_model_after_every_step(request, kind, platform):
    campaign = Campaign(
        lambda: request.getfixturevalue("postgres"), lambda: request.getfixturevalue("spark_properties")
    )
    for seed in range(10 if platform == "local" else 1):
        assert not (fault := campaign.fault(steps.draw(seed, KINDS[kind], platform))), fault
