"""What needs Airflow's classes, but no scheduler."""

import pytest

from wayang_airflow import ConfigurationError

pytestmark = pytest.mark.slow


async def coroutine(plan):
    plan.load_collection([1]).collect()


def generator(plan):
    yield plan.load_collection([1]).collect()


@pytest.mark.parametrize("function", [coroutine, generator])
def test_a_function_that_a_call_would_not_run_is_refused(function):
    from airflow.sdk import task

    with pytest.raises(ConfigurationError, match="plain function"):
        task.wayang(function)()


def test_an_alias_takes_a_path_that_an_airflow_on_mysql_cannot_store(monkeypatch):
    from types import SimpleNamespace

    from airflow.sdk import AssetAlias
    from airflow.sdk.execution_time.context import OutletEventAccessors

    from wayang_airflow.provider.assets import AssetEvents

    monkeypatch.setattr("airflow.sdk.definitions.asset.SQL_ALCHEMY_CONN", "mysql://")
    alias, events = AssetAlias("all"), OutletEventAccessors()
    assets = AssetEvents({"outlets": [alias], "outlet_events": events, "ti": SimpleNamespace()})
    assets.add([{"target": "s3://lake/café/", "rows": 2}])
    [event] = events[alias].asset_alias_events
    assert (event.dest_asset_key.uri, event.extra["rows"]) == ("s3://lake/caf%C3%A9", 2)
