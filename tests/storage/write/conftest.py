import pytest

from tests.storage.write.targets import DATABASES, KINDS


@pytest.fixture
def target(request, tmp_path):
    """Of the kinds that the test names with `targets.on`."""
    kind = request.param
    made = KINDS[kind](request.getfixturevalue(kind) if kind in DATABASES else tmp_path)
    yield made
    made.close()


@pytest.fixture
def attempt(make_plan, target):
    """Makes a plan that can reach `target`, as a new attempt of the given run."""

    def make(run=None, platform="local", properties=None):
        keyed = {"wayang.core.run-key": run} if run else {}
        return make_plan(platform, target.connections, {**keyed, **(properties or {})})

    return make


@pytest.fixture
def plan(attempt, platform):
    return attempt(platform=platform)
