import pytest

from tests.support.logins import env_with
from wayang_airflow import IcebergSink, TableSource

SHOP = {"conn_type": "postgres", "host": "db", "schema": "shop", "login": "etl", "password": "hidden-word"}


@pytest.mark.parametrize(
    ("connection", "table", "expected"),
    [
        (SHOP, "Orders", ("postgres://db:5432", "shop.public.orders")),
        ({**SHOP, "port": 6432}, 'sales."Orders"', ("postgres://db:6432", "shop.sales.Orders")),
        ({**SHOP, "conn_type": "mysql"}, "Orders", ("mysql://db:3306", "shop.Orders")),
        ({"conn_type": "sqlite", "host": "/data/shop.db"}, "orders", ("sqlite:///data/shop.db", "orders")),
    ],
)
def test_a_databases_table(connection, table, expected):
    assert TableSource("db", table).dataset_name(env_with(db=connection)) == expected


@pytest.mark.parametrize(
    ("connection", "namespace"),
    [
        (
            {"host": "https://catalog/api/", "port": 8181, "extra": {"warehouse": "prod"}},
            "https://catalog:8181/api/prod",
        ),
        ({"host": "postgresql+psycopg2://etl:hidden-word@db/lake?password=x"}, "postgresql://db/lake"),
        ({"host": "sqlite:////data/catalog.db?timeout=9"}, "sqlite:////data/catalog.db"),
        ({"extra": {"type": "glue", "warehouse": "s3://lake@bucket/tables/"}}, "s3://bucket/tables"),
    ],
)
def test_an_iceberg_table_goes_by_its_catalog_with_no_login(connection, namespace):
    env = env_with(warehouse={"conn_type": "iceberg", **connection})
    assert IcebergSink("warehouse", "marts.t").dataset_name(env) == (namespace, "marts.t")
