"""Credentials that a catalog handed out, on each store."""

import pickle
from functools import partial

import pytest

from tests.support.logins import env_with
from tests.support.proxy import Reply
from wayang_airflow.storage.stores import locate_with_properties
from wayang_airflow.storage.stores.renewal import Renewal

asked = []


def hand_out(properties):
    asked.append(properties)
    return properties


@pytest.mark.parametrize(
    ("url", "status", "place", "login"),
    [
        ("s3://raw", 400, "s3.endpoint", "s3.access-key-id"),
        ("gs://raw", 401, "gcs.service.host", "gcs.oauth2.token"),
        ("az://raw", 403, "adls.account-host", "adls.sas-token"),
    ],
)
def test_a_workers_stores_share_one_renewal(any_store, url, status, place, login):
    def rule(request):
        is_new = "sig=newer" in f"{request.path} {request.headers.get('Authorization')}"
        return Reply(204 if url != "az://raw" else 202) if is_new else Reply(status)

    any_store.rule = rule
    common = {place: any_store.url, "s3.secret-access-key": "dummy", "adls.account-name": "acct"}
    store = locate_with_properties(url, {**common, login: "sig=older"}, env_with()).store
    store.renewal = Renewal(partial(hand_out, {**common, login: "sig=newer"}))
    asked.clear()
    shipped = pickle.dumps(store)
    for _ in range(2):
        pickle.loads(shipped).delete(["a"])
    assert (len(asked), len(any_store.requests)) == (1, 3)
