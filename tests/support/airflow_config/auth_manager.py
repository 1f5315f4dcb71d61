"""Airflow's simple login, with one user who may see tasks but not their XComs."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuestsReadNoXCom(SimpleAuthManager):
    def is_authorized_dag(self, *, user, access_entity=None, **request):
        if user.username == "guest" and access_entity == DagAccessEntity.XCOM:
            return False
        return super().is_authorized_dag(user=user, access_entity=access_entity, **request)
