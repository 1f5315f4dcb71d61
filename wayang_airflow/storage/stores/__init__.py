"""Object stores and the local disk, behind one small interface."""

from wayang_airflow.storage.stores.base import Store
from wayang_airflow.storage.stores.failures import MissingFile
from wayang_airflow.storage.stores.locations import File, Location
from wayang_airflow.storage.stores.logins import Login, blob_address
from wayang_airflow.storage.stores.read_ahead import fetch_ahead
from wayang_airflow.storage.stores.registry import locate, locate_with_properties
from wayang_airflow.storage.stores.urls import Url, UrlLike, display_url, parse_url, url_text

__all__ = [
    "File",
    "Location",
    "Login",
    "MissingFile",
    "Store",
    "Url",
    "UrlLike",
    "blob_address",
    "display_url",
    "fetch_ahead",
    "locate",
    "locate_with_properties",
    "parse_url",
    "url_text",
]
